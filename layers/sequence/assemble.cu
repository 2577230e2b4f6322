#include "shoal/framework/launch_columns.h"
#include "shoal/framework/wording.h"
#include "shoal/layers/dense/concat.h"
#include "shoal/layers/dense/linear.h"
#include "shoal/layers/sequence/assemble.h"
#include "shoal/layers/sequence/candidates.h"

namespace shoal {
namespace {

constexpr Index kMostContextual = 256;

// The places of the layer's inputs. The contexts lie side by side, in each candidate's row.
constexpr int kContent = 0;
constexpr int kAction = 1;
constexpr int kContexts = 2;

struct Views {
  Jagged events, assembled, candidates;
  Assembly assembly;

  SHOAL_HOST_DEVICE Index history(Index sample) const {
    return events.length(sample) - events.targets_of(sample);
  }
  SHOAL_HOST_DEVICE Index tokens_per_event() const { return assembly.interleaves ? 2 : 1; }
};

struct Forward {
  Views views;
  Tensor content, action, contexts, candidate_action, y;

  // The sum of two rows, which may be absent.
  struct Sources {
    Tensor first, second;
  };

  SHOAL_HOST_DEVICE Sources sources_of(Index token) const {
    if (views.assembled.is_padding(token)) {
      return {};
    }
    const Index sample = views.assembled.sample_of(token);
    const Index position = views.assembled.position(token);
    const Index i = position - views.assembly.contextual;
    if (i < 0) {
      return {contexts.block(views.candidates.offsets[sample], position * y.cols, 1, y.cols)};
    }
    const Index first_event = views.events.offsets[sample];
    const Index history = views.history(sample);
    if (const Index candidate = i - history * views.tokens_per_event(); candidate >= 0) {
      return {content.slice(first_event + history + candidate, 1), candidate_action};
    }
    if (views.assembly.interleaves) {
      return {(i % 2 == 0 ? content : action).slice(first_event + i / 2, 1)};
    }
    return {content.slice(first_event + i, 1), action.slice(first_event + i, 1)};
  }

  SHOAL_HOST_DEVICE void operator()(Index token, PackLanes lanes) const {
    const Sources sources = sources_of(token);
    lanes.each(y.cols, [&](Index c) {
      const Pack first = sources.first.present() ? load(sources.first, 0, c) : Pack();
      store(y, token, c, sources.second.present() ? first + load(sources.second, 0, c) : first);
    });
  }
};

struct EventsBackward {
  Views views;
  bool of_action;
  Tensor dy;
  GradTensor dx;

  // Negative if the event went into none.
  SHOAL_HOST_DEVICE Index token_of(Index event) const {
    if (views.events.is_padding(event)) {
      return -1;
    }
    const Index sample = views.events.sample_of(event);
    const Index i = views.events.position(event);
    if (i >= views.history(sample)) {
      return of_action ? -1 : views.assembled.offsets[sample + 1] - (views.events.length(sample) - i);
    }
    const Index within = of_action ? views.tokens_per_event() - 1 : 0;
    return views.assembled.offsets[sample] + views.assembly.contextual + i * views.tokens_per_event() +
           within;
  }

  SHOAL_HOST_DEVICE void operator()(Index event, PackLanes lanes) const {
    const Index token = token_of(event);
    lanes.each(dy.cols, [&](Index c) { store(dx, event, c, token >= 0 ? load(dy, token, c) : Pack()); });
  }
};

// Only a sample's first candidate gave its contexts.
struct ContextsBackward {
  Views views;
  Tensor dy;
  GradTensor dx;

  SHOAL_HOST_DEVICE void operator()(Index r, PackLanes lanes) const {
    const bool is_first = !views.candidates.is_padding(r) && views.candidates.position(r) == 0;
    const Index first_token = is_first ? views.assembled.offsets[views.candidates.sample_of(r)] : 0;
    for (Index slot = 0; slot < views.assembly.contextual; ++slot) {
      const GradTensor part{dx.tensor.columns(slot * dy.cols, dy.cols), dx.accumulate};
      lanes.each(dy.cols,
                 [&](Index c) { store(part, r, c, is_first ? load(dy, first_token + slot, c) : Pack()); });
    }
  }
};

struct CandidateTerms {
  Views views;
  Tensor dy;

  SHOAL_HOST_DEVICE Pack operator()(Index r, Index c) const {
    if (views.candidates.is_padding(r)) {
      return {};
    }
    const Index end = views.candidates.sample_of(r) + 1;
    return load(dy, views.assembled.offsets[end] - (views.candidates.offsets[end] - r), c);
  }
};

class Assemble final : public Layer {
 public:
  Assemble(Setup& setup, const Assembly& assembly) : assembly_(assembly) {
    const Index width = setup.input_width(kContent);
    setup.require(setup.input_width(kAction) == width,
                  "the content '{}' has width {}, but the action '{}' has {}", setup.input_name(kContent),
                  width, setup.input_name(kAction), setup.input_width(kAction));
    if (!assembly.interleaves) {
      candidate_action_ = &setup.parameter("candidate_action", {width}, Initializer::normal(0.1));
    }
    setup.works_on_sequences();
    setup.assembles(assembly);
    setup.output(width, {}, RowSpace{.view = View::assembled});
    setup.has_no_side_work();
  }

  void forward(const Pass& pass) override {
    for_packed_rows(
        pass.device(), pass.output().rows,
        Forward{views(pass), pass.input(kContent), pass.input(kAction),
                assembly_.contextual > 0 ? pass.input(kContexts) : Tensor{},
                candidate_action_ != nullptr ? pass.master(*candidate_action_) : Tensor{}, pass.output()});
  }

  void backward(const Pass& pass) override {
    Device& device = pass.device();
    const Views all = views(pass);
    const Tensor dy = pass.output_grad();
    for (const int input : {kContent, kAction}) {
      for_packed_rows(device, all.events.tokens, EventsBackward{all, input == kAction, dy, pass.grad(input)});
    }
    if (assembly_.contextual > 0) {
      for_packed_rows(device, all.candidates.tokens, ContextsBackward{all, dy, pass.grad(kContexts)});
    }
    if (candidate_action_ != nullptr) {
      add_column_sums(device, all.candidates.tokens, CandidateTerms{all, dy},
                      pass.gradient(*candidate_action_));
    }
  }

 private:
  Views views(const Pass& pass) const {
    return {pass.batch(View::events).jagged, pass.batch(View::assembled).jagged,
            pass.batch(View::candidates).jagged, assembly_};
  }

  Assembly assembly_;
  const Parameter* candidate_action_ = nullptr;
};

// Each context goes through a linear layer of its own, on the few rows of the candidates.
Value projected_contexts(const LayerSpec& spec) {
  const Index width = spec.graph.info(spec.inputs[kContent]).width;
  LayerSpec joined{spec.graph, spec.name + ".contexts", {}, spec.options};
  for (std::size_t input = kContexts; input < spec.inputs.size(); ++input) {
    const std::string name = fmt::format("context{}", input - kContexts + 1);
    const Value rows = add_candidates_of(spec, name + ".rows", spec.inputs[input]);
    const Linear::Config config{width, Initializer::xavier_normal(spec.graph.info(rows).width, width),
                                Initializer{}};
    joined.inputs.push_back(spec.add_part<Linear>(name, {rows}, config));
  }
  return joined_inputs(joined);
}

}  // namespace

Value make_assemble(LayerSpec& spec) {
  const Index contextual = count_of(spec.inputs) - kContexts;
  require(contextual >= 0 && contextual <= kMostContextual,
          "{}: expected the content, the action and up to {} contexts, but got {}", spec.options.where(),
          kMostContextual, counted(count_of(spec.inputs), "input"));
  const bool interleaves =
      spec.options.choice("actions", {"interleave", "sum"}, "interleave") == "interleave";
  if (contextual > 0) {
    spec.inputs = {spec.inputs[kContent], spec.inputs[kAction], projected_contexts(spec)};
  }
  return spec.add<Assemble>(Assembly{contextual, interleaves});
}

}  // namespace shoal
