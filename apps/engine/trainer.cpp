#include "shoal/engine/trainer.h"

#include <algorithm>
#include <cmath>
#include <variant>

#include "shoal/engine/best_step.h"
#include "shoal/engine/job_data.h"
#include "shoal/engine/model_state.h"
#include "shoal/engine/router_metrics.h"
#include "shoal/engine/run_folder.h"
#include "shoal/engine/run_report.h"
#include "shoal/engine/saved_run.h"
#include "shoal/engine/table_metrics.h"
#include "shoal/engine/usage.h"

namespace shoal {
namespace {

// Names in a checkpoint's run state.
constexpr const char* kEpoch = "epoch";
constexpr const char* kNextSample = "next_sample";
constexpr const char* kUnloggedSteps = "unlogged_steps";
constexpr const char* kUnloggedLoss = "unlogged_loss";

bool is_due(Index step, Index period) {
  return period > 0 && step % period == 0;
}

// What is checked before the data, whose first pass may be long.
struct Outset {
  Outset(Context& context, Job& job, const std::filesystem::path& start) : model(context, job) {
    if (job.early_stopping) {
      stopping.emplace(job, model);
    }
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
  std::optional<EarlyStopping> stopping;
};

// The line to print, unless the run has yet to go back to its best step.
using Outcome = std::variant<std::string, StoppedRun>;

class Trainer {
 public:
  // Reads and checks everything, and writes nothing. Does not communicate.
  Trainer(Context& context, Job& job, const TrainRequest& request, RunReport& report,
          const std::filesystem::path& start, Outset& outset, JobData data)
      : context_(context),
        job_(job),
        request_(request),
        report_(report),
        folder_(request.out),
        model_(outset.model),
        table_metrics_(model_.embeddings()),
        router_metrics_(context, model_.mixtures()),
        usage_(context),
        data_(std::move(data)),
        batches_(*data_.train),
        facts_(batches_.facts()),
        changes_(outset.changes),
        stopping_(outset.stopping) {
    require(!stopping_ || data_.validation, "early_stopping: this needs a validation split; set {}",
            job.data.rows ? "data.validation or data.validation_fraction"
                          : "data.hold_out_validation = true, or data.validation_from");
    if (!start.empty()) {
      restore(start);
    }
    last_step_ =
        job.train.steps ? *job.train.steps : step_ + batches_.cursor().batches_until(job.train.epochs);
  }

  Outcome run() {
    on_first_rank(context_.ranks(), [&] {
      folder_.claim(request_.resume);
      report_.open(folder_.metrics(), step_, last_step_, request_.progress_bar);
      announce();
      if (!stopping_ || !is_done()) {
        folder_.reopen(step_);
      }
    });
    while (!is_done()) {
      take_step();
    }
    if (const std::string costs = batches_.costs(); !costs.empty()) {
      report_.note(costs);
    }
    if (saved_step_ != step_) {
      save();
    }
    usage_.write(folder_.usage());
    if (!stopping_) {
      return end_at_last_step();
    }
    // A last step between two checks competes too, but after its save: a longer run would not check it.
    if (stopping_->last_observed_step() != step_) {
      validate();
    }
    return StoppedRun{*stopping_, step_, evaluation_changed()};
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
    router_metrics_.restore(state.sums);
    step_ = first_step_ = saved_step_ = collected_step_ = state.step;
    position_ = {saved_value(state.counters, kEpoch), saved_value(state.counters, kNextSample)};
    batches_.cursor().seek(position_);
    unlogged_steps_ = saved_value(state.counters, kUnloggedSteps);
    unlogged_loss_ = saved_value(state.sums, kUnloggedLoss);
    if (stopping_) {
      stopping_->restore(state, changes_, facts_);
      folder_.require_step(step_);
      folder_.require_step(EarlyStopping::best_step_of(state).value_or(step_));
    }
  }

  bool is_done() const { return step_ >= last_step_ || (stopping_ && stopping_->is_out_of_patience()); }

  std::string describe_mesh() const {
    const std::vector<Index>& shape = context_.groups().mesh().shape();
    const Index data = shape[kDataAxis] / job_.mesh.expert;
    if (data == context_.ranks().size()) {
      return "";
    }
    const std::string experts = job_.mesh.expert > 1 ? fmt::format(" x expert {}", job_.mesh.expert) : "";
    return fmt::format(" (pipeline {} x data {}{} x tensor {})", shape[kPipelineAxis], data, experts,
                       shape[kTensorAxis]);
  }

  void announce() {
    const int ranks = context_.ranks().size();
    fmt::print(stderr, "{}; {} rank{}{} on {}, in {}\n", facts_.summary, ranks, ranks == 1 ? "" : "s",
               describe_mesh(), context_.device().name(),
               model_.graph().settings().compute_type == DType::bf16 ? "bf16" : "fp32");
    context_.warn(model_.graph().data().warnings);
    context_.warn(data_.warnings);
    if (job_.train.micro_batches < job_.mesh.pipeline) {
      context_.warn(
          {fmt::format("with train.micro_batches = {}, the {} stages mostly wait for each other; take four "
                       "or more for each stage",
                       job_.train.micro_batches, job_.mesh.pipeline)});
    }
    if (saved_step_ >= 0) {
      fmt::print(stderr, "resuming after step {}{}\n", step_,
                 is_done() ? ", with nothing left to train" : "");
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
      usage_.count_step([&] { model_.train_step(*current.batch, ahead_.batch); });
    } catch (const InputError&) {
      throw;
    } catch (const Error& error) {
      fail("{}; {}", error.what(), what_is_saved());
    }
    const bool ends_epoch = current.after.epoch > position_.epoch;
    position_ = current.after;
    samples_done_ += current.samples;

    const bool checks = stopping_ && (job_.eval.every > 0 ? is_due(step_, job_.eval.every) : ends_epoch);
    const bool logs = is_last || checks || is_due(step_, job_.train.log_every);
    const bool evaluates = !is_last && !checks && is_due(step_, job_.eval.every);
    const bool saves = !is_last && is_due(step_, job_.train.checkpoint_every);
    // A GPU runs ahead of the host between these.
    const Index patience = context_.device().is_cuda() ? LossHistory::kSteps : 1;
    if (logs || evaluates || saves || step_ - collected_step_ == patience) {
      collect_losses();
    }
    if (logs) {
      log_loss();
    }
    const bool is_best = checks && validate();
    if (evaluates && data_.validation) {
      evaluate("validation", *data_.validation);
    } else if (evaluates && data_.test) {
      evaluate("test", *data_.test);
    }
    if (saves || is_best) {
      save();
    }
  }

  std::string end_at_last_step() {
    if (data_.validation) {
      evaluate("validation", *data_.validation);
    }
    return data_.test ? MetricLog::format_line(step_, "test", evaluate("test", *data_.test))
                      : report_.last_line(step_, "train");
  }

  bool validate() {
    const Metrics metrics = evaluate("validation", *data_.validation);
    try {
      return stopping_->observe(step_, metrics);
    } catch (const InputError& error) {
      // The run can go on under another metric or split.
      if (saved_step_ != step_) {
        save();
      }
      refuse("{}; {}", error.what(), what_is_saved());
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
    report_.progress(step_, unlogged_loss_ / static_cast<double>(unlogged_steps_), samples_done_);
  }

  void log_loss() {
    Metrics metrics{{"loss", unlogged_loss_ / static_cast<double>(unlogged_steps_)},
                    {"learning_rate", model_.rule().schedule.at(step_)}};
    table_metrics_.collect();
    std::ranges::move(table_metrics_.take(), std::back_inserter(metrics));
    router_metrics_.collect();
    std::ranges::move(router_metrics_.take(unlogged_steps_), std::back_inserter(metrics));
    report_.training(step_, metrics, table_metrics_.take_warnings());
    unlogged_loss_ = 0;
    unlogged_steps_ = 0;
  }

  bool evaluation_changed() const { return std::ranges::any_of(changes_, &JobChange::affects_evaluation); }

  Metrics evaluate(std::string_view split, Evaluator& evaluator) {
    Metrics metrics = evaluator.evaluate();
    const bool is_new = step_ == first_step_ && evaluation_changed();
    report_.evaluation(step_, split, metrics,
                       is_new ? RunReport::Write::always : RunReport::Write::unless_present);
    return metrics;
  }

  void save() {
    // The last loss was measured before the last update, which may have left weights that overflow.
    if (!model_.is_sound(batches_.probe(step_))) {
      fail_on_divergence(fmt::format("the weights overflow after step {}", step_));
    }
    report_.sync();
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
    router_metrics_.collect();
    router_metrics_.save(state.sums);
    if (stopping_) {
      stopping_->save(state);
    }
    save_model(context_, model_, batches_.item_names(), state, folder_.checkpoints());
    saved_step_ = step_;
  }

  Context& context_;
  const Job& job_;
  const TrainRequest& request_;
  RunReport& report_;
  RunFolder folder_;
  Model& model_;
  TableMetrics table_metrics_;
  RouterMetrics router_metrics_;
  Usage usage_;
  JobData data_;
  TrainingBatches& batches_;
  TrainingBatches::Facts facts_;
  std::vector<JobChange> changes_;  // Since the checkpoint.
  std::optional<EarlyStopping> stopping_;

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
};

// Its model is gone when it returns, as there may be no room for two.
Outcome run_trainer(Context& context, Job& job, const TrainRequest& request, RunReport& report,
                    const std::filesystem::path& start) {
  std::unique_ptr<Outset> outset;
  collectively(context.ranks(), [&] { outset = std::make_unique<Outset>(context, job, start); });
  JobData data = open_data(context, job, outset->model, Purpose::train, outset->saved);
  std::unique_ptr<Trainer> trainer;
  collectively(context.ranks(), [&] {
    trainer = std::make_unique<Trainer>(context, job, request, report, start, *outset, std::move(data));
  });
  return trainer->run();
}

}  // namespace

std::string train(Context& context, Job& job, const TrainRequest& request) {
  // One rank resolves `latest`, so that all read the same step.
  std::string start;
  on_first_rank(context.ranks(),
                [&] { start = RunFolder(request.out).starting_point(request.resume).string(); });
  broadcast(context.ranks(), start, 0);
  RunReport report(context.ranks());
  const Outcome outcome = run_trainer(context, job, request, report, start);
  if (const auto* stopped = std::get_if<StoppedRun>(&outcome)) {
    return end_at_best_step(context, job, RunFolder(request.out), report, *stopped);
  }
  return std::get<std::string>(outcome);
}

}  // namespace shoal
