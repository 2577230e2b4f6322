#include "shoal/bench/movielens.h"

#include <cmath>
#include <numeric>

#include "shoal/engine/dataset.h"
#include "shoal/engine/model.h"
#include "shoal/io/sample_order.h"

namespace shoal {
namespace {

// As in scripts/peers/movielens.py. The mean history is then that of the real ratings.
constexpr Index kUsers = 6040;
constexpr Index kItems = 3706;
constexpr Index kLeastEvents = 20;
constexpr double kMeanExtraEvents = 113.0;

EventLog random_events() {
  EventLog log;
  log.catalogue.resize(kItems);
  std::iota(log.catalogue.begin(), log.catalogue.end(), 1);
  for (Index user = 0; user < kUsers; ++user) {
    const RandomKey key = RandomKey(0).with(user);
    const Index events = kLeastEvents + static_cast<Index>(-kMeanExtraEvents * std::log(key.uniform(0)));
    std::int64_t time = 1'000'000'000;
    for (Index event = 0; event < events; ++event) {
      time += static_cast<std::int64_t>(std::exp(12 * key.with("gap").uniform(event)));  // Up to two days.
      log.times.push_back(time);
      log.items.push_back(log.catalogue[key.with("item").below(event, kItems)]);
    }
    log.users.push_back(user);
    log.offsets.push_back(count_of(log.items));
  }
  return log;
}

// A job in training, on full batches only.
class Training {
 public:
  Training(Context& context, Options options)
      : context_(context),
        job_(std::move(options)),
        model_(context, job_),
        data_(job_.data, random_events()),
        order_(data_.train().size(), job_.train.batch_size, true, job_.seed),
        feeder_(context, model_.graph().schema()) {
    model_.set_catalogue(data_.events().catalogue);
  }

  void take_steps(Index count) {
    for (const Index end = step_ + count; step_ < end;) {
      ++step_;
      const Batch& batch = ahead_ != nullptr ? *ahead_ : feed(step_);
      ahead_ = &feed(step_ + 1);
      model_.train_step(batch, ahead_);
    }
  }

  double loss() const { return model_.latest_losses(step_, 1).front(); }
  DType compute_type() { return model_.graph().settings().compute_type; }

  std::vector<float> dense_gradients() {
    const ParameterStore& store = model_.graph().parameters();
    return download(context_.device(), store.gradients(), store.size());
  }

  // Operations: the products of the linear layers, of causal attention and of the loss, forward and
  // backward. Bytes: each value of the graph and its gradient, written once and read once.
  Work work_of_a_step() {
    const double samples = static_cast<double>(job_.train.batch_size) / context_.ranks().size();
    double tokens = 0;
    double pairs = 0;
    for (Index sample = 0; sample < data_.train().size(); ++sample) {
      const auto length = static_cast<double>(data_.train().length(sample));
      tokens += samples * length / kUsers;
      pairs += samples * length * (length + 1) / 2 / kUsers;
    }
    const auto setting = [&](std::string_view layer, std::string_view key) {
      for (Options& options : job_.options.tables("layers")) {
        if (options.text("name") == layer) {
          return static_cast<double>(options.integer(key));
        }
      }
      fail("the job has no layer '{}'", layer);
    };
    const auto width = static_cast<double>(model_.head().items->table().spec().dim);
    Work work{0, 12 * pairs * width * setting("encoder", "blocks") +
                     6 * tokens * width * (1 + setting("loss", "negatives"))};
    for (const Parameter& parameter : model_.graph().parameters().all()) {
      const bool is_linear = parameter.name.starts_with("encoder.") && parameter.shape.size() == 2;
      work.operations +=
          is_linear ? 6 * tokens * static_cast<double>(parameter.rows() * parameter.cols()) : 0;
    }
    for (const ValueInfo& value : model_.graph().data().values) {
      work.bytes +=
          (value.is_field() ? 1 : 4) * tokens * static_cast<double>(value.width * size_of(value.type));
    }
    return work;
  }

 private:
  const Batch& feed(Index step) {
    std::span<const Index> members;
    while (count_of(members) < job_.train.batch_size) {
      members = order_.next_batch();
    }
    return feeder_.feed(data_.train(), members, step);
  }

  Context& context_;
  Job job_;
  Model model_;
  Dataset data_;
  SampleOrder order_;
  BatchFeeder feeder_;
  const Batch* ahead_ = nullptr;
  Index step_ = 0;
};

struct FirstStep {
  explicit FirstStep(Training& training) {
    training.take_steps(1);
    loss = training.loss();
    gradients = training.dense_gradients();
  }

  double loss;
  std::vector<float> gradients;
};

void check_against_reference(Context& context, std::string_view job_text, const FirstStep& tuned,
                             DType type) {
  Options options = Options::from_text(job_text, "the benchmark's job");
  options.set("kernels=reference");
  options.set("train.precision=fp32");
  Training training(context, options);
  const FirstStep reference(training);
  double difference = 0;
  double size = 0;
  for (std::size_t i = 0; i < reference.gradients.size(); ++i) {
    difference += std::pow(tuned.gradients[i] - reference.gradients[i], 2);
    size += std::pow(reference.gradients[i], 2);
  }
  const double loss_error = std::abs(tuned.loss / reference.loss - 1);
  const double gradient_error = std::sqrt(difference / size);
  const double tolerance = type == DType::bf16 ? 5e-2 : 1e-3;
  ensure(loss_error < tolerance / 10 && gradient_error < tolerance,
         "the tuned kernels differ from the reference: by {:.2g} in the loss, and by {:.2g} in the gradients",
         loss_error, gradient_error);
}

}  // namespace

BenchmarkResult time_movielens_step(Context& context, std::string_view job_text) {
  Device& device = context.device();
  Training training(context, Options::from_text(job_text, "the benchmark's job"));
  const FirstStep first(training);

  // A GPU is timed as it trains, with the host running ahead, and so over runs of steps.
  const bool runs_ahead = device.is_cuda() && context.ranks().size() == 1;
  const Index run = runs_ahead ? LossHistory::kSteps : 1;
  training.take_steps(6 * run);
  BenchmarkResult result;
  for (int repeat = 0; repeat < 31; ++repeat) {
    result.milliseconds.push_back(time_ms(device, [&] { training.take_steps(run); }) /
                                  static_cast<double>(run));
  }
  result.peak_bytes = device.peak_bytes();
  ensure(std::isfinite(training.loss()), "the loss is not finite");

  check_against_reference(context, job_text, first, training.compute_type());
  result.floor_ms = floor_ms(device, training.compute_type(), training.work_of_a_step());
  return result;
}

}  // namespace shoal
