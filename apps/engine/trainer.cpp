#include "shoal/engine/trainer.h"

#include <algorithm>
#include <cmath>

#include "shoal/engine/job_data.h"
#include "shoal/engine/model_state.h"
#include "shoal/engine/run_folder.h"
#include "shoal/engine/table_metrics.h"
#include "shoal/io/metric_log.h"
#include "shoal/io/progress.h"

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

// What is checked before the data, whose first pass may be long.
struct Outset {
  Outset(Context& context, Job& job, const std::filesystem::path& start) : model(context, job) {
    if (start.empty()) {
      // Given vectors come before the catalogue, which fills in the rows that they lack.
      std::ranges::for_each(model.embeddings().all(), start_table);
      return;
    }
    saved = CheckpointReader(start).state();
    changes = compare_jobs(job.options, Options::from_text(saved->job, start.string()), Reuse::resume);
  }

  Model model;
  std::optional<RunState> saved;
  std::vector<JobChange> changes;
};

class Trainer {
 public:
  // Reads and checks everything, and writes nothing. Does not communicate.
  Trainer(Context& context, Job& job, const TrainRequest& request, const std::filesystem::path& start,
          Outset& outset, JobData data)
      : context_(context),
        job_(job),
        request_(request),
        folder_(request.out),
        model_(outset.model),
        table_metrics_(model_.embeddings()),
        data_(std::move(data)),
        batches_(*data_.train),
        facts_(batches_.facts()),
        changes_(outset.changes) {
    if (!start.empty()) {
      restore(start);
    }
    last_step_ =
        job.train.steps ? *job.train.steps : step_ + batches_.cursor().batches_until(job.train.epochs);
  }

  std::string run() {
    on_first_rank(context_.ranks(), [&] {
      folder_.claim(request_.resume);
      log_.emplace(folder_.metrics(), step_);
      announce();
      progress_.emplace(stderr, request_.progress_bar, step_ + 1, last_step_);
    });
    while (step_ < last_step_) {
      take_step();
    }
    if (const std::string costs = batches_.costs(); progress_ && !costs.empty()) {
      progress_->note(costs);
    }
    if (saved_step_ != step_) {
      save();
    }
    if (data_.validation) {
      evaluate("validation", *data_.validation);
    }
    if (data_.test) {
      return MetricLog::format_line(step_, "test", evaluate("test", *data_.test));
    }
    const std::string line = log_ ? log_->last_line("train") : "";
    return line.empty() ? MetricLog::format_line(step_, "train", {}) : line;
  }

 private:
  struct Fetched {
    const Batch* batch = nullptr;
    Index samples = 0;  // Over all ranks.
    BatchCursor::Position after;
  };

  void restore(const std::filesystem::path& start) {
    const CheckpointReader checkpoint(start);
    const RunState& state = checkpoint.state();
    require(saved_value(state.counters, kFingerprint) == static_cast<std::int64_t>(facts_.fingerprint),
            "data.train: these are not the {} that {} was trained on; a resumed run keeps its data",
            facts_.noun, start.string());
    // Checkpoints from before the counter have the first order.
    const Index order = state.counters.contains(kOrderVersion) ? state.counters.at(kOrderVersion) : 1;
    require(order == facts_.order_version,
            "{} orders its {} by version {}, and this program by version {}; resume with the program that "
            "wrote it",
            start.string(), facts_.noun, order, facts_.order_version);
    std::ranges::move(load_model(checkpoint, model_, Reuse::resume), std::back_inserter(data_.warnings));
    table_metrics_.restore(state.counters);
    step_ = first_step_ = saved_step_ = collected_step_ = state.step;
    position_ = {saved_value(state.counters, kEpoch), saved_value(state.counters, kNextSample)};
    batches_.cursor().seek(position_);
    unlogged_steps_ = saved_value(state.counters, kUnloggedSteps);
    unlogged_loss_ = saved_value(state.sums, kUnloggedLoss);
  }

  void announce() {
    const int ranks = context_.ranks().size();
    fmt::print(stderr, "{}; {} rank{} on {}, in {}\n", facts_.summary, ranks, ranks == 1 ? "" : "s",
               context_.device().name(),
               model_.graph().settings().compute_type == DType::bf16 ? "bf16" : "fp32");
    context_.warn(data_.warnings);
    if (saved_step_ >= 0) {
      fmt::print(stderr, "resuming after step {}{}\n", step_,
                 step_ >= last_step_ ? ", with nothing left to train" : "");
    }
    for (const JobChange& change : changes_) {
      fmt::print(stderr, "  {}\n", change.message);
    }
  }

  Fetched fetch(Index step) {
    const Index samples = BatchCursor(batches_.cursor()).advance().size();
    const Batch& batch = batches_.next(step);
    return {&batch, samples, batches_.cursor().position()};
  }

  // The data run one batch ahead of the model, so that it can route that batch's ids early.
  void take_step() {
    ++step_;
    const bool is_last = step_ == last_step_;
    const Fetched current = ahead_.batch != nullptr ? ahead_ : fetch(step_);
    ahead_ = is_last ? Fetched{} : fetch(step_ + 1);
    try {
      model_.train_step(*current.batch, ahead_.batch);
    } catch (const InputError&) {
      throw;
    } catch (const Error& error) {
      fail("{}; {}", error.what(), what_is_saved());
    }
    position_ = current.after;
    samples_done_ += current.samples;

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
    if (evaluates && data_.validation) {
      evaluate("validation", *data_.validation);
    } else if (evaluates && data_.test) {
      evaluate("test", *data_.test);
    }
    if (saves) {
      save();
    }
  }

  std::string what_is_saved() const {
    return saved_step_ < 0 ? "no checkpoint was written yet"
                           : fmt::format("the checkpoint of step {} is intact", saved_step_);
  }

  [[noreturn]] void fail_on_divergence(std::string_view symptom) const {
    fail("{}; {}. A lower optimizer.learning_rate, or optimizer.clip_norm, may help", symptom,
         what_is_saved());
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
    Metrics metrics{{"loss", unlogged_loss_ / static_cast<double>(unlogged_steps_)},
                    {"learning_rate", model_.optimizer().rule().schedule.at(step_)}};
    table_metrics_.collect();
    std::ranges::move(table_metrics_.take(), std::back_inserter(metrics));
    on_first_rank(context_.ranks(), [&] {
      log_->write(step_, "train", metrics);
      for (const std::string& warning : table_metrics_.take_warnings()) {
        progress_->note("shoal: warning: " + warning);
      }
    });
    unlogged_loss_ = 0;
    unlogged_steps_ = 0;
  }

  bool evaluation_changed() const { return std::ranges::any_of(changes_, &JobChange::affects_evaluation); }

  Metrics evaluate(std::string_view split, Evaluator& evaluator) {
    Metrics metrics = evaluator.evaluate();
    on_first_rank(context_.ranks(), [&] {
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
    if (!model_.is_sound(batches_.probe(step_))) {
      fail_on_divergence(fmt::format("the weights overflow after step {}", step_));
    }
    on_first_rank(context_.ranks(), [&] { log_->sync(); });
    RunState state{step_,
                   job_.options.to_toml(),
                   {{kEpoch, position_.epoch},
                    {kNextSample, position_.sample},
                    {kOrderVersion, facts_.order_version},
                    {kFingerprint, static_cast<std::int64_t>(facts_.fingerprint)},
                    {kUnloggedSteps, unlogged_steps_}},
                   {{kUnloggedLoss, unlogged_loss_}}};
    state.counters.insert(facts_.counters.begin(), facts_.counters.end());
    state.sums.insert(facts_.sums.begin(), facts_.sums.end());
    table_metrics_.collect();
    table_metrics_.save(state.counters);
    save_model(context_, model_, batches_.item_names(), state, folder_.checkpoints());
    saved_step_ = step_;
  }

  Context& context_;
  const Job& job_;
  const TrainRequest& request_;
  RunFolder folder_;
  Model& model_;
  TableMetrics table_metrics_;
  JobData data_;
  TrainingBatches& batches_;
  TrainingBatches::Facts facts_;
  std::vector<JobChange> changes_;  // Since the checkpoint.

  Fetched ahead_;
  BatchCursor::Position position_;  // After the batch of `step_`.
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
  on_first_rank(context.ranks(),
                [&] { start = RunFolder(request.out).starting_point(request.resume).string(); });
  broadcast(context.ranks(), start, 0);
  std::unique_ptr<Outset> outset;
  collectively(context.ranks(), [&] { outset = std::make_unique<Outset>(context, job, start); });
  JobData data = open_data(context, job, outset->model, Purpose::train, outset->saved);
  std::unique_ptr<Trainer> trainer;
  collectively(context.ranks(), [&] {
    trainer = std::make_unique<Trainer>(context, job, request, start, *outset, std::move(data));
  });
  return trainer->run();
}

}  // namespace shoal
