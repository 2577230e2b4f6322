#include "shoal/comm/group.h"
#include "shoal/framework/atomic.h"
#include "shoal/framework/launch.h"
#include "shoal/framework/reduce.h"
#include "shoal/layers/loss/row_loss.h"

namespace shoal {
namespace {

struct CountLabelled {
  static constexpr Index kRun = 1024;

  Jagged jagged;
  const float* weights;
  std::int64_t* count;

  SHOAL_HOST_DEVICE void operator()(Index run, Lanes lanes) const {
    const Index first = run * kRun;
    const float found = lanes.sum(smaller(kRun, jagged.tokens - first), [&](Index t) {
      return !jagged.is_padding(first + t) && weights[first + t] > 0 ? 1.0F : 0.0F;
    });
    if (lanes.leader()) {
      atomic_add(count, static_cast<std::int64_t>(found));
    }
  }
};

}  // namespace

RowLoss::RowLoss(Setup& setup, int inputs, Options& options)
    : task_weight_(static_cast<float>(options.number("weight", 1, {0, 1e9}))),
      labelled_(setup.graph().device()),
      losses_(setup.graph().device()) {
  setup.require(setup.input_count() == inputs || setup.input_count() == inputs + 1,
                "expected {} inputs, or {} with a column of weights, got {}", inputs, inputs + 1,
                setup.input_count());
  if (setup.input_count() > inputs) {
    weight_field_ = setup.number_field(inputs, Field::Role::weight);
  }
  if (options.choice("mean_over", {"rows", "labelled"}, "rows") == "labelled") {
    setup.require(
        weight_field_ >= 0,
        R"(mean_over = "labelled" needs a column of weights as its last input, with 0 for a row that has no label)");
    ranks_ = &setup.graph().service<Group>().device();
    labelled_.resize(1);
    setup.sums_each_step(labelled_.bytes());
  }
}

void RowLoss::add_head(Setup& setup, RowHead::Kind kind, std::function<Tensor()> outputs,
                       int target_field) const {
  setup.graph().service<RowHeads>().push_back(
      {setup.name(), kind, std::move(outputs), target_field, weight_field_, task_weight_});
}

void RowLoss::count_labelled(const Pass& pass) {
  const Batch& all = pass.whole_batch();
  labelled_.fill_bytes(0);
  for_rows(pass.device(), ceil_div(all.jagged.tokens, CountLabelled::kRun),
           CountLabelled{all.jagged, all.numbers[weight_field_], labelled_.data()});
  ranks_->all_reduce(labelled_.data(), 1, DType::i64, Reduction::sum);
}

RowLoss::Scales RowLoss::begin_backward(const Pass& pass) {
  if (labelled_.size() > 0 && pass.is_first_micro_batch()) {
    count_labelled(pass);
  }
  const Batch& batch = pass.batch();
  return {batch.jagged,     batch.facts,  weight_field_ >= 0 ? batch.numbers[weight_field_] : nullptr,
          labelled_.data(), task_weight_, losses_.resize_packed(1, pass.tokens()).row<float>(0)};
}

// Not beside the rest, where two losses could add to the total at once.
void RowLoss::add_to_total(const Pass& pass) const {
  add_sum(pass.device(), losses_.view(), pass.loss());
}

}  // namespace shoal
