#include "shoal/engine/predictor.h"

#include <omp.h>

#include <condition_variable>
#include <mutex>

#include "shoal/engine/plugins.h"
#include "shoal/engine/serving/event_scorer.h"
#include "shoal/engine/serving/prediction.h"
#include "shoal/engine/serving/requests.h"
#include "shoal/engine/serving/row_scorer.h"
#include "shoal/framework/serial_blas.h"
#include "shoal/io/parquet/memory_batch.h"

namespace shoal {
namespace {

template <class Work>
auto for_caller(const Work& work) {
  const SerialBlas serial;
  try {
    return work();
  } catch (const InputError& error) {
    throw std::invalid_argument(error.what());
  }
}

std::shared_ptr<Device> open_device_for(const Predictor::Settings& settings) {
  require(settings.threads_per_request >= 1 && settings.most_requests >= 0 && settings.cache_rows >= 0,
          "threads_per_request must be positive, and most_requests and cache_rows not negative");
  static std::mutex of_blas_settings;
  const std::scoped_lock lock(of_blas_settings);
  if (!settings.use_gpu) {
    return make_cpu_device(settings.threads_per_request);
  }
  const GpuCensus gpus = find_gpus();
  require(gpus.count > 0, "no GPU can be used: {}", gpus.obstacle);
  return make_cuda_device(0);
}

ServedModel load(Device& device, const std::filesystem::path& path, Index cache_rows) {
  load_plugins_of_environment();
  static std::mutex of_hdf5;
  const std::scoped_lock lock(of_hdf5);
  return {device, path, {}, cache_rows};
}

// What a request in flight has to itself.
struct Worker {
  explicit Worker(std::shared_ptr<Device> own) : device(std::move(own)), context(*solo, *device) {}

  std::shared_ptr<Device> device;
  std::unique_ptr<Communicator> solo = make_solo_communicator();
  Context context;
  std::unique_ptr<RowScorer> rows;
  std::unique_ptr<EventScorer> events;
};

}  // namespace

class Predictor::State {
 public:
  State(const std::filesystem::path& path, const Settings& settings)
      : settings_(settings),
        device_(open_device_for(settings)),
        model_(load(*device_, path, settings.cache_rows)),
        program_(model_.description().program_for(model_.description().outputs())),
        inputs_(program_.sources()) {
    if (program_.job.data.rows) {
      finisher_ = finisher_of(program_, model_.description());
    } else {
      features_ = features_of(program_, model_.description());
    }
    const int usual = std::max(omp_get_num_procs() / settings.threads_per_request, 1);
    free_places_ = settings.most_requests > 0 ? settings.most_requests : usual;
    free_places_ = settings.use_gpu ? 1 : free_places_;
    const Worker& first = *idle_.emplace_back(make_worker());
    const std::vector<Index>& widths =
        first.rows ? first.rows->output_widths() : first.events->output_widths();
    if (!program_.retrieves()) {
      std::ranges::transform(Prediction::score_columns(program_, widths), std::back_inserter(outputs_),
                             &ResultColumn::name);
    }
  }

  Task task() const {
    if (program_.job.data.is_ranking()) {
      return program_.job.data.rows ? Task::score_rows : Task::score_candidates;
    }
    return program_.retrieves() ? Task::retrieve : Task::encode;
  }

  const std::vector<std::string>& inputs() const { return inputs_; }
  const std::vector<std::string>& outputs() const { return outputs_; }

  std::vector<float> score(const Columns& rows) { return score_block(rows_of(rows, row_format())); }

  std::vector<float> score(std::shared_ptr<const ColumnarData> batch) {
    return score_block(
        decode_batch(std::move(batch), row_format(), model_.description().state().counters).rows);
  }

  const RowFormat& row_format() const {
    require(task() == Task::score_rows, "this model reads histories, not rows");
    return program_.format();
  }

  std::vector<float> score_block(RowBlock block) {
    if (block.rows == 0) {
      return {};
    }
    finisher_->finish(block);
    Turn turn(*this);
    return read_tensor(*turn.worker().device, turn.worker().rows->score(turn.worker().rows->pack(block)));
  }

  std::vector<float> score(const History& history, const Columns& candidates) {
    require(task() == Task::score_candidates, "this model does not rank candidates for a history");
    const RequestEvents request(history, &candidates, program_.format());
    if (request.candidates == 0) {
      return {};
    }
    Turn turn(*this);
    turn.worker().events->add(request.user, request.events(), request.candidates, request.time);
    return turn.worker().events->score();
  }

  std::vector<Item> retrieve(const History& history, int count) {
    require(task() == Task::retrieve, "this model does not retrieve items for a history");
    require(count >= 1 && count <= TopItems::kMost, "from 1 to {} items can be retrieved, not {}",
            TopItems::kMost, count);
    const RequestEvents request(history, nullptr, program_.format());
    const ServedTable& table = model_.table(program_.outputs.front().items);
    Turn turn(*this);
    turn.worker().events->add(request.user, request.events(), 0, request.time);
    const TopItems::Lists lists = turn.worker().events->retrieve(count);
    std::vector<Item> items;
    for (const TopItems::Item& item : lists.front()) {
      items.push_back({table.spelling(item.id, item.row), item.score});
    }
    return items;
  }

  std::vector<float> encode(const History& history) {
    require(task() == Task::encode, "this model has no vector of a history as its output");
    const RequestEvents request(history, nullptr, program_.format());
    Turn turn(*this);
    turn.worker().events->add(request.user, request.events(), 0, request.time);
    return turn.worker().events->score();
  }

 private:
  // Waits for a place, and has a worker until it ends. Workers are made when they are first needed, while
  // other requests go on.
  class Turn {
   public:
    explicit Turn(State& state) : state_(state) {
      std::unique_lock lock(state.mutex_);
      state.freed_.wait(lock, [&] { return state.free_places_ > 0; });
      --state.free_places_;
      if (!state.idle_.empty()) {
        worker_ = std::move(state.idle_.back());
        state.idle_.pop_back();
      }
    }

    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;

    ~Turn() {
      const std::scoped_lock lock(state_.mutex_);
      if (worker_) {
        state_.idle_.push_back(std::move(worker_));
      }
      ++state_.free_places_;
      state_.freed_.notify_one();
    }

    Worker& worker() {
      if (!worker_) {
        worker_ = state_.make_worker();
      }
      return *worker_;
    }

   private:
    State& state_;
    std::unique_ptr<Worker> worker_;
  };

  std::unique_ptr<Worker> make_worker() {
    auto worker = std::make_unique<Worker>(device_->is_cuda() ? device_ : open_device_for(settings_));
    if (program_.job.data.rows) {
      worker->rows = std::make_unique<RowScorer>(worker->context, program_, model_);
    } else {
      worker->events = std::make_unique<EventScorer>(worker->context, program_, model_, features_.get());
    }
    return worker;
  }

  Settings settings_;
  std::shared_ptr<Device> device_;
  ServedModel model_;
  Program program_;
  std::vector<std::string> inputs_, outputs_;
  std::unique_ptr<RowFinisher> finisher_;
  std::unique_ptr<EventFeatures> features_;

  std::mutex mutex_;
  std::condition_variable freed_;
  int free_places_ = 0;
  std::vector<std::unique_ptr<Worker>> idle_;
};

Predictor::Predictor(const std::filesystem::path& model) : Predictor(model, Settings{}) {}

Predictor::Predictor(const std::filesystem::path& model, const Settings& settings)
    : state_(for_caller([&] { return std::make_unique<State>(model, settings); })) {}

Predictor::Predictor(Predictor&&) noexcept = default;
Predictor& Predictor::operator=(Predictor&&) noexcept = default;
Predictor::~Predictor() = default;

Predictor::Task Predictor::task() const {
  return state_->task();
}

const std::vector<std::string>& Predictor::inputs() const {
  return state_->inputs();
}

const std::vector<std::string>& Predictor::outputs() const {
  return state_->outputs();
}

std::vector<float> Predictor::score(const Columns& rows) const {
  return for_caller([&] { return state_->score(rows); });
}

std::vector<float> Predictor::score(const History& history, const Columns& candidates) const {
  return for_caller([&] { return state_->score(history, candidates); });
}

std::vector<float> Predictor::encode(const History& history) const {
  return for_caller([&] { return state_->encode(history); });
}

std::vector<Predictor::Item> Predictor::retrieve(const History& history, int count) const {
  return for_caller([&] { return state_->retrieve(history, count); });
}

std::vector<float> BatchPredictions::score(const Predictor& predictor,
                                           std::shared_ptr<const ColumnarData> batch) {
  return for_caller([&] { return predictor.state_->score(std::move(batch)); });
}

}  // namespace shoal
