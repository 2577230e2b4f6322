#include "shoal/engine/trainer.h"

#include <algorithm>
#include <cmath>

#include "shoal/engine/evaluator.h"
#include "shoal/engine/model_state.h"
#include "shoal/engine/run_folder.h"
#include "shoal/io/metric_log.h"
#include "shoal/io/progress.h"
#include "shoal/io/sample_order.h"

namespace shoal {
namespace {

// Names in a checkpoint's run state.
constexpr const char* kEpoch = "epoch";
constexpr const char* kNextSample = "next_sample";
constexpr const char* kFingerprint = "data_fingerprint";
constexpr const char* kUnloggedSteps = "unlogged_steps";
constexpr const char* kUnloggedLoss = "unlogged_loss";

bool is_due(Index step, Index period) {
  return period > 0 && step % period == 0;
}

template <class T>
T saved_value(const std::map<std::string, T>& values, const char* name) {
  const auto found = values.find(name);
  require(found != values.end(), "the checkpoint lacks '{}', which a resume needs", name);
  return found->second;
}

class Trainer {
 public:
  // Reads and checks everything, and writes nothing. Does not communicate.
  Trainer(Context& context, Job& job, const TrainRequest& request, const std::filesystem::path& start)
      : context_(context),
        job_(job),
        request_(request),
        folder_(request.out),
        model_(context, job),
        data_(job),
        order_(data_.train().size(), job.train.batch_size, job.train.shuffle, job.seed),
        feeder_(context, model_.graph().schema()),
        evaluator_(context, job, model_) {
    require(data_.train().size() > 0,
            "data.train: no user has a history and a next event left once the last events are held out");
    model_.set_catalogue(data_.events().catalogue);
    if (!start.empty()) {
      restore(start);
    }
    last_step_ = job.train.steps ? *job.train.steps : step_ + order_.batches_until(job.train.epochs);
  }

  std::string run() {
    on_first_rank([&] {
      folder_.claim(request_.resume);
      log_.emplace(folder_.metrics(), step_);
      announce();
      progress_.emplace(stderr, request_.progress_bar, step_ + 1, last_step_);
    });
    while (step_ < last_step_) {
      take_step();
    }
    if (saved_step_ != step_) {
      save();
    }
    if (data_.validation()) {
      evaluate("validation", *data_.validation());
    }
    return MetricLog::format_line(step_, "test", evaluate("test", data_.test()));
  }

 private:
  void on_first_rank(const std::function<void()>& work) {
    collectively(context_.ranks(), [&] {
      if (context_.is_first()) {
        work();
      }
    });
  }

  void restore(const std::filesystem::path& start) {
    const CheckpointReader checkpoint(start);
    const RunState& state = checkpoint.state();
    changes_ = compare_jobs(job_.options, Options::from_text(state.job, start.string()), Reuse::resume);
    require(saved_value(state.counters, kFingerprint) == static_cast<std::int64_t>(data_.fingerprint()),
            "data.train: these are not the events that {} was trained on; a resumed run keeps its data",
            start.string());
    load_model(checkpoint, model_);
    step_ = first_step_ = saved_step_ = collected_step_ = state.step;
    order_.seek({saved_value(state.counters, kEpoch), saved_value(state.counters, kNextSample)});
    unlogged_steps_ = saved_value(state.counters, kUnloggedSteps);
    unlogged_loss_ = saved_value(state.sums, kUnloggedLoss);
  }

  void announce() {
    const EventLog& events = data_.events();
    const int ranks = context_.ranks().size();
    fmt::print(stderr, "{} events of {} users on {} items; {} rank{} on {}, in {}\n", events.items.size(),
               events.users.size(), events.catalogue.size(), ranks, ranks == 1 ? "" : "s",
               context_.device().name(),
               model_.graph().settings().compute_type == DType::bf16 ? "bf16" : "fp32");
    for (const std::string& warning : data_.warnings()) {
      fmt::print(stderr, "shoal: warning: {}\n", warning);
    }
    if (saved_step_ >= 0) {
      fmt::print(stderr, "resuming after step {}{}\n", step_,
                 step_ >= last_step_ ? ", with nothing left to train" : "");
    }
    for (const std::string& change : changes_) {
      fmt::print(stderr, "  {}\n", change);
    }
  }

  void take_step() {
    const std::span<const Index> members = order_.next_batch();
    model_.train_step(feeder_.feed(data_.train(), members, ++step_));
    samples_done_ += count_of(members);

    const bool is_last = step_ == last_step_;
    const bool logs = is_last || is_due(step_, job_.train.log_every);
    const bool evaluates = !is_last && is_due(step_, job_.eval.every);
    const bool saves = !is_last && is_due(step_, job_.train.checkpoint_every);
    // A GPU runs ahead of the host between these.
    const Index patience = context_.device().is_cuda() ? LossHistory::kSteps : 1;
    if (logs || evaluates || saves || step_ - collected_step_ == patience) {
      collect_losses();
    }
    if (logs) {
      log_loss();
    }
    if (evaluates && data_.validation()) {
      evaluate("validation", *data_.validation());
    } else if (evaluates) {
      evaluate("test", data_.test());
    }
    if (saves) {
      save();
    }
  }

  [[noreturn]] void fail_on_divergence(std::string_view symptom) const {
    fail("{}; {}. A lower optimizer.learning_rate, or optimizer.clip_norm, may help", symptom,
         saved_step_ < 0 ? "no checkpoint was written yet"
                         : fmt::format("the checkpoint of step {} is intact", saved_step_));
  }

  // Every rank sees the same losses, so all stop together.
  void collect_losses() {
    for (const double loss : model_.latest_losses(step_, step_ - collected_step_)) {
      ++collected_step_;
      if (!std::isfinite(loss)) {
        fail_on_divergence(fmt::format("the loss of step {} is not finite", collected_step_));
      }
      unlogged_loss_ += loss;
      ++unlogged_steps_;
    }
    if (progress_) {
      progress_->update(step_, unlogged_loss_ / static_cast<double>(unlogged_steps_), samples_done_);
    }
  }

  void log_loss() {
    const Metrics metrics{{"loss", unlogged_loss_ / static_cast<double>(unlogged_steps_)},
                          {"learning_rate", model_.optimizer().rule().schedule.at(step_)}};
    on_first_rank([&] { log_->write(step_, "train", metrics); });
    unlogged_loss_ = 0;
    unlogged_steps_ = 0;
  }

  bool evaluation_changed() const {
    return std::any_of(changes_.begin(), changes_.end(), [](const std::string& change) {
      return change.starts_with("eval.") || change.starts_with("data.test");
    });
  }

  Metrics evaluate(std::string_view split, const EventSamples& samples) {
    Metrics metrics = evaluator_.evaluate(samples);
    on_first_rank([&] {
      if (!log_->has(step_, split) || (step_ == first_step_ && evaluation_changed())) {
        log_->write(step_, split, metrics);
      }
      std::string line = fmt::format("{} at step {}:", split, step_);
      for (std::size_t i = 0; i < 3 && i < metrics.size(); ++i) {
        line += fmt::format("  {} {:.4f}", metrics[i].first, metrics[i].second);
      }
      progress_->note(line);
    });
    return metrics;
  }

  void save() {
    // The last loss was measured before the last update, which may have left weights that overflow.
    SampleOrder probe(data_.train().size(), job_.train.batch_size, false, job_.seed);
    if (!model_.is_sound(feeder_.feed(data_.train(), probe.next_batch(), step_))) {
      fail_on_divergence(fmt::format("the weights overflow after step {}", step_));
    }
    on_first_rank([&] { log_->sync(); });
    const RunState state{step_,
                         job_.options.to_toml(),
                         {{kEpoch, order_.position().epoch},
                          {kNextSample, order_.position().sample},
                          {kFingerprint, static_cast<std::int64_t>(data_.fingerprint())},
                          {kUnloggedSteps, unlogged_steps_}},
                         {{kUnloggedLoss, unlogged_loss_}}};
    save_model(context_, model_, data_.events().item_names, state, folder_.checkpoints());
    saved_step_ = step_;
  }

  Context& context_;
  const Job& job_;
  const TrainRequest& request_;
  RunFolder folder_;
  Model model_;
  Dataset data_;
  SampleOrder order_;
  BatchFeeder feeder_;
  Evaluator evaluator_;
  std::vector<std::string> changes_;  // To the job, since the checkpoint.

  Index step_ = 0;
  Index first_step_ = 0;
  Index last_step_ = 0;
  Index saved_step_ = -1;
  Index collected_step_ = 0;
  Index samples_done_ = 0;
  Index unlogged_steps_ = 0;
  double unlogged_loss_ = 0;

  // On the first rank.
  std::optional<MetricLog> log_;
  std::optional<Progress> progress_;
};

}  // namespace

std::string train(Context& context, Job& job, const TrainRequest& request) {
  // One rank resolves `latest`, so that all read the same step.
  std::string start;
  collectively(context.ranks(), [&] {
    if (context.is_first()) {
      start = RunFolder(request.out).starting_point(request.resume).string();
    }
  });
  broadcast(context.ranks(), start, 0);
  std::unique_ptr<Trainer> trainer;
  collectively(context.ranks(), [&] { trainer = std::make_unique<Trainer>(context, job, request, start); });
  return trainer->run();
}

}  // namespace shoal
