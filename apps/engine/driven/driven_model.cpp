#include "shoal/engine/driven/driven_model.h"

#include <algorithm>
#include <cmath>

#include "shoal/engine/data_course.h"
#include "shoal/engine/dense_state.h"
#include "shoal/engine/driven/row_dealer.h"
#include "shoal/engine/row_evaluator.h"
#include "shoal/engine/warm_start.h"
#include "shoal/io/stream/block_order.h"

namespace shoal {
namespace {

using Use = BatchReader::Use;

const Batch& put_on_device(BatchBuilder& builder, const RowBlock& rows, const BatchShare& share, Index step) {
  return builder.build(rows, share, {step, 1.0F / static_cast<float>(share.batch_size())});
}

}  // namespace

DrivenModel::DrivenModel(Context& context, Job job, const std::filesystem::path& start)
    : context_(context), job_(std::move(job)) {
  require(job_.data.rows.has_value(),
          R"(data.kind: batches are rows, so this needs "rows"; give an event log to `train` as a whole)");
  collectively(context.ranks(), [&] {
    model_ = std::make_unique<Model>(context, job_);
    if (start.empty()) {
      std::ranges::for_each(model_->embeddings().all(), start_table);
    }
    for (auto* builder : {&for_training_, &for_scoring_}) {
      *builder = std::make_unique<BatchBuilder>(context.device(), job_.data.schema(), context.is_on_gpus());
    }
  });
  context.warn(model_->graph().data().warnings);
  if (!start.empty()) {
    load(start);
    return;
  }
  reader_ = std::make_unique<BatchReader>(context, *job_.data.rows, std::nullopt);
  if (job_.warm_start) {
    start_warm(context, *job_.warm_start, *model_, spellings_);
  }
}

void DrivenModel::load(const std::filesystem::path& start) {
  const CheckpointLoader checkpoint(context_.ranks(), start);
  const RunState& state = checkpoint.state();
  collectively(context_.ranks(), [&] {
    compare_jobs(job_.options, Options::from_text(state.job, start.string()), Reuse::evaluate);
  });
  reader_ = std::make_unique<BatchReader>(context_, *job_.data.rows, state);
  context_.warn(load_model(checkpoint, *model_, &spellings_));
  step_ = collected_step_ = state.step;
  lineage_.descend_from(checkpoint);
}

Model& DrivenModel::model() {
  guard_.require_whole();
  return *model_;
}

void DrivenModel::train(Rows batch) {
  guard_.require_whole();
  RowBlock rows = reader_->read(std::move(batch), Use::train);
  const RowDealer dealer(context_, rows.rows, job_.train.micro_batches);
  if (dealer.share().batch_size() == 0) {
    return;
  }
  dealer.deal(rows);
  const Batch& on_device = put_on_device(*for_training_, rows, dealer.share(), step_ + 1);
  guard_.run([&] { model_->train_step(on_device); });
  if (++step_ - collected_step_ == LossHistory::kSteps) {
    collect_losses();
  }
}

void DrivenModel::collect_losses() {
  guard_.run([this] {
    for (const double loss : model_->latest_losses(step_, step_ - collected_step_)) {
      ++collected_step_;
      ensure(
          std::isfinite(loss),
          "the loss of step {} is not finite; a lower optimizer.learning_rate, or optimizer.clip_norm, may "
          "help",
          collected_step_);
      losses_.push_back(loss);
    }
  });
}

std::vector<double> DrivenModel::take_losses() {
  collect_losses();
  return std::exchange(losses_, {});
}

Metrics DrivenModel::evaluate(const std::vector<Rows>& all) {
  std::vector<std::pair<RowBlock, BatchShare>> batches;
  const auto pass = [&](const std::function<void(const Batch&)>& visit) {
    for (const auto& [rows, share] : batches) {
      visit(put_on_device(*for_scoring_, rows, share, 0));
    }
  };
  const std::unique_ptr<Evaluator> evaluator = make_row_evaluator(context_, job_, model(), pass);
  for (const Rows& batch : all) {
    RowBlock rows = reader_->read(batch, Use::evaluate);
    const RowDealer dealer(context_, rows.rows, 1);
    if (dealer.share().batch_size() > 0) {
      dealer.deal(rows);
      batches.emplace_back(std::move(rows), dealer.share());
    }
  }
  require(!batches.empty(), "there are no rows to evaluate");
  return evaluator->evaluate();
}

std::vector<float> DrivenModel::predict(Rows batch) {
  const RowHeads& heads = model().row_heads();
  require(std::ranges::count(heads, RowHead::Kind::in_batch, &RowHead::kind) == 0,
          "in_batch_softmax gives a row no score of its own; export the model, and predict with that");
  RowBlock rows = reader_->read(std::move(batch), Use::predict);
  const RowDealer dealer(context_, rows.rows, 1);
  if (dealer.share().batch_size() == 0) {
    return {};
  }
  dealer.deal(rows);
  model_->infer(put_on_device(*for_scoring_, rows, dealer.share(), 0));
  context_.await();

  const Index width = count_of(heads);
  std::vector<float> scores(rows.rows * width);
  for (Index head = 0; head < width && context_.speaks_for_share(); ++head) {
    const std::vector<float> outputs =
        read_tensor(context_.device(), heads[head].outputs().slice(0, rows.rows));
    const bool is_logit = heads[head].kind == RowHead::Kind::binary;
    for (Index row = 0; row < rows.rows; ++row) {
      scores[row * width + head] = is_logit ? 1 / (1 + std::exp(-outputs[row])) : outputs[row];
    }
  }
  return dealer.bring_back(scores, width);
}

std::filesystem::path DrivenModel::save(const std::filesystem::path& run_folder) {
  collect_losses();
  RunState state{step_, job_.options.to_toml()};
  reader_->save(state);
  // As at the end of data that no files are, so that the trainer can continue on some.
  DataCourse(job_.data, {.order_version = Shuffle::kBlocksAndWindows}).save(state, true);
  return lineage_.save(run_folder, model_->embeddings(), spellings_, job_.checkpoints.keep, std::move(state),
                       gather_dense(context_, *model_));
}

}  // namespace shoal
