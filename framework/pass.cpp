#include <algorithm>

#include "shoal/framework/graph.h"
#include "shoal/framework/layer.h"
#include "shoal/framework/reduce.h"

namespace shoal {

const NodeInfo& Pass::node() const {
  return graph_.local_.nodes[node_];
}

Device& Pass::device() const {
  return graph_.device();
}

const Batch& Pass::batch(View view) const {
  return graph_.batch(view);
}

const BatchSlice& Pass::slice() const {
  return graph_.slice(node().space.view);
}

const Batch& Pass::whole_batch() const {
  return *graph_.whole_batch().in(node().space.view);
}

bool Pass::is_first_micro_batch() const {
  return graph_.micro_batch_ == 0;
}

bool Pass::training() const {
  return graph_.training_;
}

bool Pass::tuned() const {
  return graph_.settings().tuned;
}

Index Pass::slot() const {
  return graph_.arena_plan_.slot(node().chunk, graph_.micro_batch_);
}

Links& Pass::links() const {
  return graph_.service<Links>();
}

Tensor Pass::value(Value value, bool is_kept) const {
  ensure(!backward_ || is_kept, "the backward of '{}' reads '{}', which it did not keep", node().name,
         graph_.local_.values[value.index].name);
  return graph_.value(value);
}

Tensor Pass::input(int input) const {
  return value(node().inputs[input], std::ranges::count(node().kept_inputs, input) > 0);
}

Tensor Pass::output() const {
  return value(node().output, node().keeps_output);
}

Tensor Pass::scratch(Scratch scratch) const {
  return graph_.buffer(graph_.lifetimes().of_scratch[node_][scratch.index]);
}

Tensor Pass::output_grad() const {
  return graph_.gradient(node().output);
}

GradTensor Pass::grad(int input) const {
  return {graph_.gradient(node().inputs[input]), graph_.lifetimes().accumulates[node_][input]};
}

bool Pass::needs_grad(int input) const {
  return !graph_.local_.values[node().inputs[input].index].is_field();
}

void Pass::pass_gradient(int input) const {
  if (grad(input).tensor.data != output_grad().data) {
    copy_tensor(device(), output_grad(), grad(input));
  }
}

Tensor Pass::weight(const Parameter& parameter) const {
  return graph_.parameters_.compute_view(parameter);
}

Tensor Pass::master(const Parameter& parameter) const {
  return parameter.within(graph_.parameters_.values());
}

Tensor Pass::gradient(const Parameter& parameter) const {
  return parameter.within(graph_.parameters_.gradients());
}

GradTensor Pass::grad(const Parameter& parameter) const {
  return {gradient(parameter), !parameter.is_overwritten || !is_first_micro_batch()};
}

Tensor Pass::statistic(const Parameter& statistic) const {
  return statistic.within(graph_.statistics_.values());
}

TokenDraws Pass::draws(const DrawSite& site) const {
  return graph_.draws(site, batch());
}

Dropout Pass::dropout(const DrawSite& site, float rate) const {
  return training() ? Dropout(draws(site), rate) : Dropout();
}

double* Pass::loss() const {
  return graph_.loss();
}

void Pass::beside(const std::function<void()>& work) const {
  device().branch(Graph::side_stream(node_), work);
}

}  // namespace shoal
