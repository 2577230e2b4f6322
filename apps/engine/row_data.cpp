#include "shoal/engine/row_data.h"

#include "shoal/engine/row_evaluator.h"
#include "shoal/framework/batch_builder.h"
#include "shoal/io/row_stream.h"

namespace shoal {
namespace {

// Puts this rank's share of each global batch of a stream on its device.
class RowFeeder {
 public:
  RowFeeder(Context& context, const BatchSchema& schema)
      : group_(context.data_group()), builder_(context.device(), schema, context.device().is_cuda()) {}

  RowStream::Share take(RowStream& stream) const { return stream.next_batch(group_.rank(), group_.size()); }

  const Batch& feed(const RowStream::Share& share, Index step) {
    return builder_.build(share.rows, BatchShare(share.batch_size, group_.size(), group_.rank()),
                          {step, 1.0F / static_cast<float>(share.batch_size)});
  }

 private:
  Group& group_;
  BatchBuilder builder_;
};

std::optional<RowStream::Shuffle> shuffle_of(const Job& job) {
  if (!job.train.shuffle) {
    return {};
  }
  return RowStream::Shuffle{job.train.shuffle_window, job.seed};
}

class RowBatches final : public TrainingBatches {
 public:
  RowBatches(Context& context, const Job& job, RowFiles files)
      : files_(std::move(files)),
        stream_(files_, job.train.batch_size, shuffle_of(job)),
        feeder_(context, job.data.schema()),
        probe_feeder_(context, job.data.schema()),
        unshuffled_(files_, job.train.batch_size),
        first_rows_(probe_feeder_.take(unshuffled_)) {}

  Facts facts() const override {
    const std::size_t files = files_.files.size();
    return {fmt::format("{} row{} in {} file{}", files_.rows, files_.rows == 1 ? "" : "s", files,
                        files == 1 ? "" : "s"),
            "rows", files_.fingerprint, RowStream::kOrderVersion};
  }

  const ItemNames& item_names() const override { return no_names_; }
  BatchCursor& cursor() override { return stream_.cursor(); }
  const Batch& next(Index step) override { return feeder_.feed(feeder_.take(stream_), step); }
  const Batch& probe(Index step) override { return probe_feeder_.feed(first_rows_, step); }

 private:
  RowFiles files_;
  RowStream stream_;
  RowFeeder feeder_;
  RowFeeder probe_feeder_;
  RowStream unshuffled_;
  RowStream::Share first_rows_;
  ItemNames no_names_;  // A dictionary would grow with the files.
};

RowPass pass_over(Context& context, const Job& job, RowFiles files) {
  const auto feeder = std::make_shared<RowFeeder>(context, job.data.schema());
  return [&job, feeder, files = std::move(files)](const std::function<void(const Batch&)>& visit) {
    for (RowStream stream(files, job.train.batch_size); stream.cursor().position().epoch == 0;) {
      visit(feeder->feed(feeder->take(stream), 0));
    }
  };
}

}  // namespace

JobData open_rows(Context& context, const Job& job, Model& model, Purpose purpose) {
  JobData data;
  const auto survey = [&](const std::vector<std::string>& patterns) {
    RowFiles files = survey_rows(patterns, *job.data.rows);
    data.warnings.insert(data.warnings.end(), files.warnings.begin(), files.warnings.end());
    return files;
  };
  if (purpose == Purpose::train) {
    data.train = std::make_unique<RowBatches>(context, job, survey(job.data.train));
  }
  if (!job.data.test.empty()) {
    data.test = make_row_evaluator(context, job, model, pass_over(context, job, survey(job.data.test)));
  } else if (job.eval.every > 0) {
    data.warnings.emplace_back("eval.every has no effect, as data.test is not set");
  }
  return data;
}

}  // namespace shoal
