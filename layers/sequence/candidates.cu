#include "shoal/framework/launch_packs.h"
#include "shoal/layers/dense/concat.h"
#include "shoal/layers/sequence/candidates.h"

namespace shoal {
namespace {

// A sample's candidates are its last tokens in either view.
struct TakeRows {
  Jagged tokens, candidates;
  Tensor x, y;

  SHOAL_HOST_DEVICE void operator()(Index r, PackLanes lanes) const {
    if (candidates.is_padding(r)) {
      lanes.each(y.cols, [&](Index c) { store(y, r, c, Pack()); });
      return;
    }
    const Index end = candidates.sample_of(r) + 1;
    const Index token = tokens.offsets[end] - (candidates.offsets[end] - r);
    lanes.each(y.cols, [&](Index c) { store(y, r, c, load(x, token, c)); });
  }
};

struct ReturnRows {
  Jagged tokens, candidates;
  Tensor dy;
  GradTensor dx;

  SHOAL_HOST_DEVICE void operator()(Index token, PackLanes lanes) const {
    if (!tokens.is_padding(token)) {
      const Index sample = tokens.sample_of(token);
      const Index r = candidates.offsets[sample + 1] - (tokens.offsets[sample + 1] - token);
      if (r >= candidates.offsets[sample]) {
        lanes.each(dy.cols, [&](Index c) { store(dx, token, c, load(dy, r, c)); });
        return;
      }
    }
    if (!dx.accumulate) {
      lanes.each(dy.cols, [&](Index c) { store(dx, token, c, Pack()); });
    }
  }
};

// Whether every field that the value derives from is blank for a candidate, and no layer on the way looks at
// other tokens.
bool is_blank_for_candidates(const Graph& graph, Value value) {
  std::vector<bool> is_blank;
  for (const ValueInfo& info : graph.data().values) {
    is_blank.push_back(info.is_field() && graph.schema().fields[info.field].is_outcome);
  }
  for (const NodeInfo& node : graph.data().nodes) {
    if (node.output.exists()) {
      is_blank[node.output.index] =
          !node.reads_sequences && !node.inputs.empty() &&
          std::ranges::all_of(node.inputs, [&](Value input) { return is_blank[input.index]; });
    }
  }
  return is_blank[value.index];
}

class TakeCandidates final : public Layer {
 public:
  explicit TakeCandidates(Setup& setup) {
    setup.works_on_sequences();
    if (is_blank_for_candidates(setup.graph(), setup.input(0))) {
      setup.warn(
          fmt::format("'{}' is the same for all candidates, since its columns are hidden from them; set "
                      "known_ahead = true on those that are no outcomes",
                      setup.input_name(0)));
    }
    setup.output(setup.input_width(0), {}, RowSpace{.view = View::candidates});
    setup.has_no_side_work();
  }

  void forward(const Pass& pass) override {
    for_packed_rows(
        pass.device(), pass.output().rows,
        TakeRows{pass.jagged(), pass.batch(View::candidates).jagged, pass.input(0), pass.output()});
  }

  void backward(const Pass& pass) override {
    if (pass.needs_grad(0)) {
      for_packed_rows(
          pass.device(), pass.tokens(),
          ReturnRows{pass.jagged(), pass.batch(View::candidates).jagged, pass.output_grad(), pass.grad(0)});
    }
  }
};

}  // namespace

Value add_candidates_of(const LayerSpec& spec, std::string_view part, Value x) {
  return spec.add_part<TakeCandidates>(part, {x});
}

Value make_candidates(LayerSpec& spec) {
  if (spec.inputs.size() == 1) {
    return spec.add<TakeCandidates>();
  }
  for (std::size_t i = 0; i < spec.inputs.size(); ++i) {
    spec.inputs[i] = add_candidates_of(spec, std::to_string(i + 1), spec.inputs[i]);
  }
  return make_concat(spec);
}

}  // namespace shoal
