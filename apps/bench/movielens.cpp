#include "shoal/bench/movielens.h"

#include <cmath>

#include "shoal/bench/model_steps.h"
#include "shoal/engine/batch_feeder.h"
#include "shoal/engine/dataset.h"
#include "shoal/io/sample_order.h"

namespace shoal {
namespace {

// As in scripts/peers/movielens.py. The mean history is then that of the real ratings.
constexpr Index kUsers = 6040;
constexpr Index kItems = 3706;
constexpr Index kLeastEvents = 20;
constexpr double kMeanExtraEvents = 113.0;

EventSource random_events(const Communicator& ranks) {
  return [&ranks](const EventMemory& /*memory*/, const TakeUser& take) {
    for (Index user = ranks.rank(); user < kUsers; user += ranks.size()) {
      const RandomKey key = RandomKey(0).with(user);
      const Index events = kLeastEvents + static_cast<Index>(-kMeanExtraEvents * std::log(key.uniform(0)));
      std::int64_t time = 1'000'000'000;
      std::vector<std::int64_t> words;
      for (Index event = 0; event < events; ++event) {
        time += static_cast<std::int64_t>(std::exp(12 * key.with("gap").uniform(event)));  // Up to two days.
        words.insert(words.end(), {1 + key.with("item").below(event, kItems), time});
      }
      take(user, {words.data(), events});
    }
    return LogSummary{};
  };
}

class Training final : public TimedJob {
 public:
  Training(Context& context, Options options)
      : TimedJob(context, std::move(options)),
        data_(context.ranks(), job(), random_events(context.ranks())),
        order_(data_.train().size(), job().train.batch_size, true, job().seed),
        feeder_(context, model().graph(), nullptr) {
    model().set_catalogue(data_.catalogue().items, data_.catalogue().shares);
  }

  // Operations: the products of the linear layers, of causal attention and of the loss, forward and
  // backward. Bytes: each value of the graph and its gradient, written once and read once.
  Work work_of_a_step() override {
    const double samples = static_cast<double>(job().train.batch_size) / context().ranks().size();
    double tokens = 0;
    double pairs = 0;
    for (Index sample = 0; sample < data_.train().size(); ++sample) {
      const auto length = static_cast<double>(data_.train()[sample].length);
      tokens += samples * length / kUsers;
      pairs += samples * length * (length + 1) / 2 / kUsers;
    }
    const auto setting = [&](std::string_view layer, std::string_view key) {
      for (Options& options : job().options.tables("layers")) {
        if (options.text("name") == layer) {
          return static_cast<double>(options.integer(key));
        }
      }
      fail("the job has no layer '{}'", layer);
    };
    const auto width = static_cast<double>(model().head().items->table().spec().dim);
    Work work{0, 12 * pairs * width * setting("encoder", "blocks") +
                     6 * tokens * width * (1 + setting("loss", "negatives"))};
    for (const Parameter& parameter : model().graph().parameters().all()) {
      const bool is_linear = parameter.name.starts_with("encoder.") && parameter.shape.size() == 2;
      work.operations +=
          is_linear ? 6 * tokens * static_cast<double>(parameter.rows() * parameter.cols()) : 0;
    }
    for (const ValueInfo& value : model().graph().data().values) {
      work.bytes +=
          (value.is_field() ? 1 : 4) * tokens * static_cast<double>(value.width * size_of(value.type));
    }
    return work;
  }

 private:
  const Batch& feed(Index step) override {
    std::span<const Index> members;
    while (count_of(members) < job().train.batch_size) {
      members = order_.next_batch();
    }
    return feeder_.feed(data_.train(), members, step);
  }

  Dataset data_;
  SampleOrder order_;
  BatchFeeder feeder_;
};

}  // namespace

BenchmarkResult time_movielens_step(Context& context, std::string_view job_text) {
  return time_steps(context, job_text,
                    [&](Options options) { return std::make_unique<Training>(context, std::move(options)); });
}

}  // namespace shoal
