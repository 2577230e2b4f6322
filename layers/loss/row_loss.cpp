#include "shoal/layers/loss/row_loss.h"

#include "shoal/framework/reduce.h"

namespace shoal {

RowLoss::RowLoss(Setup& setup, int inputs, Options& options)
    : task_weight_(static_cast<float>(options.number("weight", 1, {0, 1e9}))),
      losses_(setup.graph().device()) {
  setup.require(setup.input_count() == inputs || setup.input_count() == inputs + 1,
                "expected {} inputs, or {} with a column of weights, got {}", inputs, inputs + 1,
                setup.input_count());
  if (setup.input_count() > inputs) {
    weight_field_ = setup.number_field(inputs, Field::Role::weight);
  }
}

void RowLoss::add_head(Setup& setup, RowHead::Kind kind, std::function<Tensor()> outputs,
                       int target_field) const {
  setup.graph().service<RowHeads>().push_back(
      {setup.name(), kind, std::move(outputs), target_field, weight_field_, task_weight_});
}

RowLoss::Scales RowLoss::begin_backward(const Pass& pass) {
  const Batch& batch = pass.batch();
  return {batch.jagged, batch.facts, weight_field_ >= 0 ? batch.numbers[weight_field_] : nullptr,
          task_weight_, losses_.resize_packed(1, pass.tokens()).row<float>(0)};
}

// Not beside the rest, where two losses could add to the total at once.
void RowLoss::add_to_total(const Pass& pass) const {
  add_sum(pass.device(), losses_.view(), pass.loss());
}

}  // namespace shoal
