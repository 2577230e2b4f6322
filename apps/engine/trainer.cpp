#include "shoal/engine/trainer.h"

#include <algorithm>
#include <variant>

#include "shoal/engine/agreement.h"
#include "shoal/engine/announcement.h"
#include "shoal/engine/best_step.h"
#include "shoal/engine/data_course.h"
#include "shoal/engine/dense_state.h"
#include "shoal/engine/fallback.h"
#include "shoal/engine/outset.h"
#include "shoal/engine/run_folder.h"
#include "shoal/engine/run_report.h"
#include "shoal/engine/saved_run.h"
#include "shoal/engine/saver.h"
#include "shoal/engine/step_profile.h"
#include "shoal/engine/stop_signal.h"
#include "shoal/engine/train_figures.h"
#include "shoal/engine/usage.h"
#include "shoal/framework/activity.h"

namespace shoal {
namespace {

constexpr auto kLengthy = Activity::Length::lengthy;

bool is_due(Index step, Index period) {
  return period > 0 && step % period == 0;
}

// The line to print, unless the run has yet to go back to its best step, or has stopped on a signal.
using Outcome = std::variant<std::string, StoppedRun, std::monostate>;

// What stays the same whichever checkpoint a run gets to start from.
struct Setting {
  Context& context;
  Job& job;
  const TrainRequest& request;
  RunFolder folder;
  RunReport report;
};

class Trainer {
 public:
  // Does not communicate.
  Trainer(Setting& setting, const StepFolders& damaged, Outset& outset, JobData data)
      : context_(setting.context),
        job_(setting.job),
        request_(setting.request),
        report_(setting.report),
        folder_(setting.folder),
        damaged_(damaged),
        outset_(outset),
        model_(*outset.model),
        figures_(context_, model_),
        usage_(context_),
        data_(std::move(data)),
        batches_(*data_.train),
        course_(job_.data, batches_.facts()),
        stopping_(outset.stopping),
        saver_(model_.embeddings(), job_.checkpoints, folder_.checkpoints(), outset.spellings,
               [this] { folder_.ensure_locked(); }) {
    require(!stopping_ || data_.validation, "early_stopping: this needs a validation split; set {}",
            job_.data.rows ? "data.validation or data.validation_fraction"
                           : "data.hold_out_validation = true, or data.validation_from");
    outset.spellings.use(batches_.item_names());
    if (outset.checkpoint) {
      restore(*outset.checkpoint);
    }
    const Index batches = batches_.cursor().batches_until(job_.train.epochs);
    last_step_ = job_.train.steps.value_or(step_ + batches);
    require(data_are_ != DataCourse::Data::next || last_step_ > step_,
            "train.{}: the run is at step {}, which leaves no step for the new data",
            job_.train.steps ? "steps" : "epochs", step_);
  }

  Outcome run() {
    if (data_are_ == DataCourse::Data::earlier) {
      on_first_rank(context_.ranks(), [&] { fmt::print(stderr, "{}\n", course_.notes().front()); });
      return MetricLog::format_line(step_, "train", {});
    }
    load();
    const ModelLoan loan(request_.observer, model_, saver_);
    if (!train_and_save()) {
      return std::monostate();
    }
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

  void restore(const CheckpointLoader& checkpoint) {
    const RunState& state = checkpoint.state();
    data_are_ = course_.restore(state, checkpoint.folder().string(), outset_.changes, request_.continues);
    step_ = first_step_ = state.step;
    if (data_are_ == DataCourse::Data::earlier) {
      return;
    }
    require(
        data_are_ == DataCourse::Data::same || damaged_.empty() || had_these_data(damaged_.front()),
        "data.train: {} is damaged, and going on to new data from step {} would lose what the run has learnt "
        "since; continue on its earlier data first",
        damaged_.empty() ? "" : damaged_.front().string(), step_);
    saver_.resume_from({step_, !checkpoint.is_increment()});
    figures_.restore(state);
    batches_.cursor().seek(course_.position());
    // New data start a new record.
    if (stopping_ && data_are_ == DataCourse::Data::same) {
      stopping_->restore(state, outset_.changes, course_.facts());
      if (context_.is_first()) {
        folder_.require_step(EarlyStopping::best_step_of(state).value_or(step_));
      }
    }
  }

  bool had_these_data(const std::filesystem::path& later) const {
    try {
      return course_.follows_directly(read_run_state(later), step_);
    } catch (const InputError&) {
      return false;
    }
  }

  void load() {
    if (outset_.checkpoint) {
      const Activity activity("loading its checkpoint", kLengthy);
      std::ranges::move(load_model(*outset_.checkpoint, model_, &outset_.spellings),
                        std::back_inserter(data_.warnings));
      outset_.checkpoint.reset();
    }
  }

  // False if a signal has stopped it.
  bool train_and_save() {
    const StopRequests stop_requests;
    on_first_rank(context_.ranks(), [&] {
      folder_.claim(request_.resume);
      folder_.fall_back(damaged_, step_);
      report_.open(folder_.metrics(), step_, last_step_, request_.progress_bar);
      announce();
      if (!stopping_ || !is_done()) {
        folder_.reopen(step_);
      }
    });
    collectively(context_.ranks(), [&] { folder_.require_shared(); });
    try {
      take_steps();
      if (const std::string costs = batches_.costs(); !costs.empty()) {
        report_.note(costs);
      }
      save_and_wait(is_done() ? Saver::Kind::full : Saver::Kind::quickest);
      usage_.write(folder_.usage());
      // The last evaluation may take longer than a signal leaves.
      const bool is_stopped = !is_done() || confer();
      if (is_stopped) {
        announce_stop();
      }
      return !is_stopped;
    } catch (const std::exception&) {
      salvage();
      throw;
    }
  }

  void take_steps() {
    const Activity activity("training");
    std::optional<StepProfile> profile;
    if (request_.profile) {
      profile.emplace(context_, folder_.trace(), step_, last_step_);
    }
    for (bool ends = has_ended(); !ends;) {
      if (profile) {
        profile->begin(step_ + 1);
      }
      take_step();
      ends = has_ended();
      if (const std::string table = profile ? profile->end(step_, ends) : ""; !table.empty()) {
        report_.note(table);
      }
    }
    // An observer may have made this step the last.
    if (is_done() && step_ > first_step_ && (figures_.collected_step() < step_ || figures_.has_steps())) {
      collect_losses();
      log_loss();
    }
  }

  // Conferring may make this step the last.
  bool has_ended() { return is_done() || confer() || step_ == last_step_; }

  // Between two steps the ranks agree on what has happened to any of them. Returns whether they are to stop.
  bool confer() {
    std::array<std::uint8_t, 4> news{StopRequests::has_come() || wish() == RunObserver::Wish::stop,
                                     wish() == RunObserver::Wish::finish, saver_.is_busy(),
                                     folder_.has_lost_lock()};
    context_.ranks().all_reduce(news.data(), count_of(news), DType::u8, Reduction::max);
    const auto [stops, finishes, is_writing, has_lost_lock] = news;
    if (finishes != 0 && stops == 0 && last_step_ != step_) {
      last_step_ = step_;
      // A save that this step has begun says that the run is unfinished.
      with_account([&] { saver_.expect_other_changes(); });
    }
    if (has_lost_lock != 0) {
      on_first_rank(context_.ranks(), [&] { folder_.ensure_locked(); });
    }
    if (saver_.is_under_way() && is_writing == 0) {
      with_account([&] { saver_.advance(); });
    }
    return stops != 0;
  }

  RunObserver::Wish wish() const {
    return request_.observer != nullptr ? request_.observer->wish() : RunObserver::Wish::go_on;
  }

  bool is_done() const { return step_ >= last_step_ || (stopping_ && stopping_->is_out_of_patience()); }

  void announce() {
    announce_run(context_, job_, model_.graph(), course_.facts().summary, data_.warnings);
    if (saver_.published().step >= 0) {
      announce_resume(step_, is_done());
    }
    announce_changes(outset_, course_.notes());
  }

  void announce_stop() {
    const char* flag = request_.continues ? "--continue" : "--resume";
    report_.note(
        request_.observer != nullptr
            ? fmt::format("stopped; step {} is saved", step_)
            : fmt::format("stopped on a signal; step {} is saved, and {} goes on from it", step_, flag));
  }

  Fetched fetch(Index step) {
    const Span span(Span::Kind::input, "next batch");
    const Index samples = BatchCursor(batches_.cursor()).advance().size();
    const Batch& batch = batches_.next(step);
    return {&batch, samples, batches_.cursor().position()};
  }

  // The data run one batch ahead of the model, so that it can route that batch's ids early.
  void take_step() {
    note_step(++step_);
    const Span span(Span::Kind::step, "step");
    const bool is_last = step_ == last_step_;
    const Fetched current = ahead_.batch != nullptr ? ahead_ : fetch(step_);
    ahead_ = is_last ? Fetched{} : fetch(step_ + 1);
    with_account([&] { usage_.count_step([&] { model_.train_step(*current.batch, ahead_.batch); }); });
    const bool ends_epoch = current.after.epoch > course_.position().epoch;
    course_.position() = current.after;
    samples_done_ += current.samples;

    const bool checks = stopping_ && (job_.eval.every > 0 ? is_due(step_, job_.eval.every) : ends_epoch);
    const bool logs = is_last || checks || is_due(step_, job_.train.log_every);
    const bool evaluates = !is_last && !checks && is_due(step_, job_.eval.every);
    const bool saves = !is_last && is_due(step_, job_.train.checkpoint_every);
    // A GPU runs ahead of the host between these.
    const bool is_observed = request_.observer != nullptr && request_.observer->watches_steps();
    const Index patience = context_.device().is_cuda() && !is_observed ? LossHistory::kSteps : 1;
    if (logs || evaluates || saves || step_ - figures_.collected_step() == patience) {
      collect_losses();
    }
    if (is_observed) {
      request_.observer->step_done(step_, figures_.latest_loss());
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
    // The run may end with `latest` at this step, which other programs can read only if it is full.
    if (saves || is_best) {
      save(is_best || is_done() ? Saver::Kind::full : Saver::Kind::in_turn);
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
      save_and_wait(Saver::Kind::full);
      refuse("{}; {}", error.what(), what_is_saved());
    }
  }

  // The save that is under way is of a step before the error, and as good as any.
  void salvage() {
    const bool may_try = !std::exchange(has_salvaged_, true) && saver_.is_under_way();
    if (!may_try ||
        (context_.ranks().size() > 1 && !(request_.all_ranks_fail && request_.all_ranks_fail()))) {
      return;
    }
    try {
      saver_.finish();
    } catch (const Error& error) {
      context_.warn({error.what()});
    }
  }

  // For an error's message.
  std::string what_is_saved() {
    salvage();
    const Index step = saver_.published().step;
    return step < 0 ? "no checkpoint was written yet"
                    : fmt::format("the checkpoint of step {} is intact", step);
  }

  // A failure of `work` also says what is saved.
  void with_account(const std::function<void()>& work) {
    try {
      work();
    } catch (const InputError&) {
      throw;
    } catch (const Error& error) {
      fail("{}; {}", error.what(), what_is_saved());
    }
  }

  [[noreturn]] void fail_on_divergence(std::string_view symptom) {
    fail("{}; {}. A lower optimizer.learning_rate, or optimizer.clip_norm, may help", symptom,
         what_is_saved());
  }

  void collect_losses() {
    if (!figures_.collect_losses(step_)) {
      fail_on_divergence(fmt::format("the loss of step {} is not finite", figures_.collected_step()));
    }
    report_.progress(step_, figures_.mean_loss(), samples_done_);
  }

  void log_loss() {
    const Metrics metrics = figures_.take();
    report_.training(step_, metrics, figures_.take_warnings());
  }

  bool evaluation_changed() const {
    return std::ranges::any_of(outset_.changes, &JobChange::affects_evaluation);
  }

  Metrics evaluate(std::string_view split, Evaluator& evaluator) {
    const Activity activity("evaluating", kLengthy);
    Metrics metrics = evaluator.evaluate();
    const bool is_new = step_ == first_step_ && evaluation_changed();
    report_.evaluation(step_, split, metrics,
                       is_new ? RunReport::Write::always : RunReport::Write::unless_present);
    return metrics;
  }

  RunState run_state() {
    RunState state{step_, job_.options.to_toml()};
    course_.save(state, is_done());
    figures_.save(state);
    if (stopping_) {
      stopping_->save(state);
    }
    return state;
  }

  void save(Saver::Kind kind) {
    const Activity activity("saving a checkpoint", kLengthy);
    with_account([&] { saver_.finish(); });
    if (figures_.collected_step() < step_) {
      collect_losses();
    }
    // The last loss was measured before the last update, which may have left weights that overflow.
    if (!model_.is_sound(batches_.probe(step_))) {
      fail_on_divergence(fmt::format("the weights overflow after step {}", step_));
    }
    with_account([&] {
      report_.sync();
      RunState state = run_state();
      saver_.start(std::move(state), gather_dense(context_, model_), kind);
    });
  }

  // Leaves this step on the disk, unless it is there already.
  void save_and_wait(Saver::Kind kind) {
    const Saver::Saved started = saver_.started();
    if (started.step != step_ || (kind == Saver::Kind::full && !started.is_full)) {
      save(kind);
    }
    with_account([&] { saver_.finish(); });
  }

  Context& context_;
  const Job& job_;
  const TrainRequest& request_;
  RunReport& report_;
  RunFolder& folder_;
  const StepFolders& damaged_;
  Outset& outset_;
  Model& model_;
  TrainFigures figures_;
  Usage usage_;
  JobData data_;
  TrainingBatches& batches_;
  DataCourse course_;
  DataCourse::Data data_are_ = DataCourse::Data::same;
  std::optional<EarlyStopping> stopping_;
  Saver saver_;
  bool has_salvaged_ = false;

  Fetched ahead_;
  Index step_ = 0;
  Index first_step_ = 0;
  Index last_step_ = 0;
  Index samples_done_ = 0;
};

// Its model is gone when it returns, as there may be no room for two.
Outcome run_from(Setting& setting, const std::filesystem::path& start, const StepFolders& damaged) {
  Context& context = setting.context;
  Outset outset(context, setting.job, start, setting.request.continues);
  JobData data = open_data(context, setting.job, *outset.model, Purpose::train, outset.saved());
  require_same(context.ranks(), "the fingerprint of the data",
               fmt::format("{:016x}", data.train->facts().fingerprint));
  std::unique_ptr<Trainer> trainer;
  collectively(context.ranks(),
               [&] { trainer = std::make_unique<Trainer>(setting, damaged, outset, std::move(data)); });
  return trainer->run();
}

}  // namespace

std::optional<std::string> train(Context& context, Job& job, const TrainRequest& request) {
  Setting setting{context, job, request, RunFolder(request.out),
                  RunReport(context.ranks(), request.observer)};
  // One rank resolves `latest`, so that all read the same step.
  StepFolders points;
  on_first_rank(context.ranks(), [&] { points = setting.folder.starting_points(request.resume); });
  Outcome outcome;
  start_from_newest_good(context, points,
                         [&](const std::filesystem::path& start, const StepFolders& damaged) {
                           outcome = run_from(setting, start, damaged);
                         });
  if (const auto* stopped = std::get_if<StoppedRun>(&outcome)) {
    return end_at_best_step(context, job, setting.folder, setting.report, *stopped);
  }
  const auto* line = std::get_if<std::string>(&outcome);
  return line != nullptr ? std::optional(*line) : std::nullopt;
}

}  // namespace shoal
