#include "shoal/engine/row_data.h"

#include <algorithm>
#include <cmath>

#include "shoal/comm/cores.h"
#include "shoal/engine/row_batches.h"
#include "shoal/engine/row_evaluator.h"
#include "shoal/engine/saved_moments.h"
#include "shoal/framework/wording.h"
#include "shoal/io/file_patterns.h"
#include "shoal/io/side/side_table.h"
#include "shoal/io/stream/range_reader.h"

namespace shoal {
namespace {

// Names in a checkpoint's run state.
constexpr const char* kBlocks = "blocks_fingerprint";

class RowOpener {
 public:
  RowOpener(Context& context, const Job& job, Scorer& model, const std::optional<RunState>& saved)
      : context_(context), job_(job), model_(model), saved_(saved) {
    const int threads = job.data.threads > 0 ? job.data.threads : usual_read_threads(context.device());
    Group& group = context.groups().all();
    readers_ = std::make_shared<Readers>(group.host(), ReadSettings{threads, job.data.cache}, group.nodes());
  }

  JobData open(Purpose purpose) && {
    read_sides();
    if (purpose != Purpose::evaluate) {
      open_training(purpose);
    } else {
      make_finisher(saved_ ? saved_->sums : Sums());
      precedents_ = saved_ ? saved_->counters : Precedents();
    }
    if (!job_.data.test.empty() && purpose != Purpose::plan) {
      const std::shared_ptr<const RowFiles> files = survey_held_out(job_.data.test, "data.test");
      data_.test = evaluator_of(files, {0, files->rows()});
    } else if (job_.eval.every > 0 && purpose == Purpose::train && !data_.validation) {
      data_.warnings.emplace_back("eval.every has no effect, as data.test is not set");
    }
    return std::move(data_);
  }

 private:
  void read_sides() {
    collectively(readers_->ranks(), [&] {
      sides_ = std::make_shared<const std::vector<SideTable>>(read_side_tables(*job_.data.rows));
    });
    for (const SideTable& side : *sides_) {
      std::ranges::copy(side.warnings(), std::back_inserter(data_.warnings));
    }
  }

  // The index of the files knows nothing of side tables, and a pass of its own over all rows would take long.
  void warn_of_absent_keys(const RowFiles& files, const std::string& name) {
    constexpr Index kMostRows = 250'000;
    const Index rows = std::min(files.rows(), kMostRows);
    std::vector<Index> absent(sides_->size());
    RangeReader(files).read({0, rows}, [&](const RowBlock& raw, Extent wanted) {
      for (std::size_t side = 0; side < absent.size(); ++side) {
        absent[side] += (*sides_)[side].count_absent(raw, wanted);
      }
    });
    const std::string which =
        fmt::format("{}{} of {}", rows < files.rows() ? "first " : "", counted(rows, "row"), name);
    for (std::size_t side = 0; side < absent.size(); ++side) {
      if (absent[side] > 0) {
        data_.warnings.push_back((*sides_)[side].absence_warning(absent[side], which));
      }
    }
  }

  std::shared_ptr<const RowFiles> survey(const std::vector<std::string>& patterns) {
    auto files = std::make_shared<const RowFiles>(*readers_, patterns, *job_.data.rows, precedents_);
    std::ranges::copy(files->warnings(), std::back_inserter(data_.warnings));
    if (!sides_->empty()) {
      on_first_rank(readers_->ranks(), [&] { warn_of_absent_keys(*files, printable(patterns.front())); });
    }
    return files;
  }

  std::shared_ptr<const RowFiles> survey_held_out(const std::vector<std::string>& patterns,
                                                  std::string_view key) {
    std::shared_ptr<const RowFiles> files = survey(patterns);
    on_first_rank(readers_->ranks(), [&] {
      if (const std::optional<std::string> shared = first_file_in_both(patterns, job_.data.train)) {
        data_.warnings.push_back(fmt::format("{} is in {} and in data.train too, so its scores are too good",
                                             printable(*shared), key));
      }
    });
    return files;
  }

  bool ranks_within_batches() const {
    return std::ranges::count(model_.row_heads(), RowHead::Kind::in_batch, &RowHead::kind) > 0;
  }

  void open_validation(const std::shared_ptr<const RowFiles>& files, Extent rows,
                       TrainingBatches::Facts& facts) {
    data_.validation = evaluator_of(files, rows);
    facts.counters[kValidationFingerprint] = static_cast<std::int64_t>(
        RandomKey(files->fingerprint()).bits64(ranks_within_batches() ? job_.eval.batch_size : 0));
  }

  void make_finisher(const Sums& sums) {
    finisher_ = std::make_shared<const RowFinisher>(
        *job_.data.rows, [&](const ColumnSpec& spec) { return moments_in(sums, spec); }, sides_);
  }

  Index rows_to_train_on(Index rows) const {
    if (job_.data.validation_fraction == 0) {
      return rows;
    }
    const Index held_out =
        std::max<Index>(std::llround(job_.data.validation_fraction * static_cast<double>(rows)), 1);
    require(held_out < rows, "data.validation_fraction leaves none of {} to train on", counted(rows, "row"));
    return rows - held_out;
  }

  // Checkpoints from before the counter have the first order.
  bool has_first_order() const {
    return saved_ && (!saved_->counters.contains(kOrderVersion) ||
                      saved_->counters.at(kOrderVersion) == Shuffle::kWindowsOnly);
  }

  std::uint64_t fingerprint_of(const RowFiles& files) const {
    std::uint64_t fingerprint = files.fingerprint();
    if (has_first_order()) {
      on_first_rank(readers_->ranks(), [&] { fingerprint = chained_fingerprint(files); });
      readers_->ranks().broadcast(&fingerprint, sizeof(fingerprint), 0);
    }
    return fingerprint_with(fingerprint, *sides_);
  }

  // Other rows are the trainer's to refuse.
  void require_saved_blocks(const TrainingBatches::Facts& facts) const {
    const auto is_as_saved = [this](const char* name, std::int64_t value) {
      const auto found = saved_->counters.find(name);
      return found == saved_->counters.end() || found->second == value;
    };
    require(!saved_ || is_as_saved(kBlocks, facts.counters.at(kBlocks)) ||
                !is_as_saved(kFingerprint, static_cast<std::int64_t>(facts.fingerprint)),
            "data.train: the rows are the same, but their Parquet row groups are not, so they would come in "
            "another order; a resumed run keeps its data");
  }

  void open_training(Purpose purpose) {
    require(!ranks_within_batches() || job_.train.batch_size > job_.train.micro_batches,
            "train.batch_size: in_batch_softmax needs more than one row in a batch or micro-batch");
    precedents_ = job_.data.precedents;
    const std::shared_ptr<const RowFiles> files = survey(job_.data.train);
    const Extent rows{0, rows_to_train_on(files->rows())};
    TrainingBatches::Facts facts{
        fmt::format("{} in {}", counted(files->rows(), "row"), counted(files->files_with_rows(), "file")),
        "rows", fingerprint_of(*files),
        has_first_order() ? Shuffle::kWindowsOnly : Shuffle::kBlocksAndWindows};
    if (saved_) {
      facts.sums = moments_among(saved_->sums);
    } else {
      NumberStatistics statistics = files->statistics(*readers_, rows.end);
      statistics.merge(statistics_of(*sides_));
      facts.sums = sums_of(files->format(), statistics);
    }
    make_finisher(facts.sums);
    facts.counters = files->precedents();
    // Held-out files follow these, and where these show nothing, the earlier ones.
    for (const auto& [name, value] : facts.counters) {
      precedents_[name] = value;
    }

    RowPlan plan = plan_of(files, rows, job_.train.batch_size);
    plan.micro_batches = job_.train.micro_batches;
    if (job_.train.shuffle) {
      plan.shuffle = Shuffle{job_.train.shuffle_window, job_.seed, facts.order_version};
    }
    facts.counters[kBlocks] =
        static_cast<std::int64_t>(BlockOrder(files->stretches(rows), plan.shuffle, 1).fingerprint());
    require_saved_blocks(facts);

    if (rows.end < files->rows() && purpose == Purpose::train) {
      facts.summary += fmt::format(", the last {} for validation", files->rows() - rows.end);
      open_validation(files, {rows.end, files->rows()}, facts);
    } else if (!job_.data.validation_files.empty() && purpose == Purpose::train) {
      const std::shared_ptr<const RowFiles> held_out =
          survey_held_out(job_.data.validation_files, "data.validation");
      open_validation(held_out, {0, held_out->rows()}, facts);
    }
    data_.train = std::make_unique<RowBatches>(readers_, context_.device(), job_, plan, std::move(facts));
  }

  RowPlan plan_of(std::shared_ptr<const RowFiles> files, Extent rows, Index batch_size) const {
    return {.files = std::move(files),
            .finisher = finisher_,
            .rows = rows,
            .batch_size = batch_size,
            .replicas = context_.replicas(),
            .pads = context_.is_on_gpus()};
  }

  std::unique_ptr<Evaluator> evaluator_of(std::shared_ptr<const RowFiles> files, Extent rows) {
    struct Split {
      Split(std::shared_ptr<Readers> shared, Device& device, RowPlan plan)
          : readers(std::move(shared)), batches(*readers, device, std::move(plan)) {}

      std::shared_ptr<Readers> readers;
      BatchStream batches;
    };
    const auto split = std::make_shared<Split>(readers_, context_.device(),
                                               plan_of(std::move(files), rows, job_.eval.batch_size));
    return make_row_evaluator(context_, job_, model_,
                              [split](const std::function<void(const Batch&)>& visit) {
                                for (split->batches.start_epoch(); split->batches.has_more();) {
                                  visit(split->batches.next(0));
                                }
                              });
  }

  Context& context_;
  const Job& job_;
  Scorer& model_;
  const std::optional<RunState>& saved_;
  std::shared_ptr<Readers> readers_;
  std::shared_ptr<const std::vector<SideTable>> sides_;
  std::shared_ptr<const RowFinisher> finisher_;
  Precedents precedents_;
  JobData data_;
};

}  // namespace

JobData open_rows(Context& context, const Job& job, Scorer& model, Purpose purpose,
                  const std::optional<RunState>& saved) {
  return RowOpener(context, job, model, saved).open(purpose);
}

// A GPU needs one core to feed it, and its driver another. On a CPU, readers sleep while they are ahead.
int usual_read_threads(const Device& device) {
  constexpr int kMostThreads = 32;
  const int cores = claimed_threads();
  return std::min(device.is_cuda() ? cores - std::min(cores / 2, 2) : device.threads(), kMostThreads);
}

}  // namespace shoal
