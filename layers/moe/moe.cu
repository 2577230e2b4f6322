#include "shoal/framework/launch_packs.h"
#include "shoal/layers/moe/dispatch.h"
#include "shoal/layers/moe/moe.h"

namespace shoal {
namespace {

constexpr char kHidden = 'h';

// In the order of the slots.
struct Combine {
  Jagged jagged;
  Index top_k;
  AssignmentRows routed;
  Tensor shared;  // Optional.
  GradTensor out;

  SHOAL_HOST_DEVICE void operator()(Index t, Index c) const {
    Pack sums;
    for (Index assignment = t * top_k; assignment < (t + 1) * top_k; ++assignment) {
      if (const Index row = routed.find(assignment); row != kNone) {
        sums = sums + load(routed.rows, row, c);
      }
    }
    store(out, t, c, shared.present() && !jagged.is_padding(t) ? sums + load(shared, t, c) : sums);
  }
};

Index width_of_tokens(Setup& setup) {
  setup.works_on_any_rows();
  setup.require(setup.input_info(0).space.is_tokens(),
                "input '{}' has a vector for each entry of a list, but experts take examples or events",
                setup.input_name(0));
  return setup.input_width(0);
}

// Along the tensor axis every rank routes alike, has a share of each expert's hidden width, and makes a term
// of the output.
class Moe final : public Layer {
 public:
  Moe(Setup& setup, const MoeConfig& config)
      : mixtures_(setup.graph().service<Mixtures>()),
        top_k_(config.router.gate.top_k),
        width_(width_of_tokens(setup)),
        experts_(setup, "experts", {config.router.gate.experts, width_, config.hidden, config.activation},
                 kHidden, mixtures_.routed_room()),
        router_(setup, config.router) {
    if (config.shared_experts > 0) {
      // Side by side they are one wide expert.
      shared_.emplace(setup, "shared",
                      Experts::Config{0, width_, config.shared_experts * config.hidden, config.activation},
                      kHidden, mixtures_.shared_room());
    }
    setup.output(width_);
    setup.keep_input(0);
    setup.splits({.preferred = kHidden});
    setup.costs({experts_.products_per_assignment() * static_cast<double>(top_k_ + config.shared_experts) +
                 static_cast<double>(width_ * config.router.gate.experts)});
    setup.takes(extras(setup, config));
  }

  void localize(const TensorSplit& /*split*/) override { router_.localize(); }

  void forward(const Pass& pass) override {
    const Tensor x = pass.input(0);
    const Router::Routes routes = router_.forward(pass);
    AssignmentRows outputs{.kept = routes.kept};
    if (is_spread()) {
      Dispatch& dispatch =
          dispatches_.of(pass, pass.device(), mixtures_.along_experts(), mixtures_.routed_room());
      const Dispatch::Arrivals arrivals = dispatch.send(x, routes, top_k_);
      outputs = dispatch.bring_back(experts_.forward(pass, arrivals.x, arrivals.groups, 1, arrivals.weights));
    } else {
      outputs.rows = experts_.forward(pass, x, routes.groups, top_k_, routes.weights);
    }
    combine(pass, outputs, shared_ ? shared_->forward(pass, x) : Tensor{}, {pass.output()});
  }

  void backward(const Pass& pass) override {
    const auto [d_inputs, d_weights] = pass_experts(pass);
    const Tensor of_shared = shared_ ? shared_->backward(pass, pass.output_grad()).of_inputs : Tensor{};
    router_.backward(pass, d_weights);
    if (pass.needs_grad(0)) {
      combine(pass, d_inputs, of_shared, {pass.grad(0).tensor, true});
    }
  }

 private:
  bool is_spread() const { return mixtures_.along_experts().size() > 1; }

  void combine(const Pass& pass, const AssignmentRows& routed, const Tensor& shared,
               const GradTensor& out) const {
    for_packs(pass.device(), pass.tokens(), width_, Combine{pass.jagged(), top_k_, routed, shared, out});
  }

  std::pair<AssignmentRows, AssignmentRows> pass_experts(const Pass& pass) {
    if (is_spread()) {
      Dispatch& dispatch = dispatches_[pass];
      return dispatch.bring_back(experts_.backward(pass, dispatch.send_gradients(pass.output_grad())));
    }
    const Experts::Gradients gradients = experts_.backward(pass, pass.output_grad());
    const std::int32_t* kept = router_.routes(pass).kept;
    return {{gradients.of_inputs, kept, nullptr}, {gradients.of_weights, kept, nullptr}};
  }

  // For an even load.
  Extras extras(const Setup& setup, const MoeConfig& config) const {
    const Index ranks = setup.expert_ranks();
    const Index row_bytes = padded(width_) * size_of(setup.graph().settings().compute_type);
    const Index dispatched_row = ranks > 1 ? row_bytes + 5 * size_of(DType::i32) : 0;
    const Index longest = setup.graph().longest_sequence(setup.input_info(0).space.view);
    return {.held_bytes = [this](const NodeLoad& load) { return router_.held_bytes(load); },
            .saved_bytes =
                [=, this](const NodeLoad& load) {
                  return router_.saved_bytes(load) + experts_.saved_bytes(load, load.rows * top_k_) +
                         (shared_ ? shared_->saved_bytes(load, load.rows) : 0) +
                         load.rows * top_k_ * dispatched_row;
                },
            .passing_bytes =
                [=, this](const NodeLoad& load) {
                  return experts_.passing_bytes(load, load.rows * top_k_) +
                         (shared_ ? shared_->passing_bytes(load, load.rows) : 0) +
                         2 * load.rows * top_k_ * dispatched_row;
                },
            .summed_for = [=, this](Index samples) { return router_.summed_bytes(samples, longest); },
            .dispatched_per_row =
                static_cast<double>(top_k_ * (2 * row_bytes + size_of(DType::f32)) * (ranks - 1)) /
                static_cast<double>(ranks),
            .dispatched = (ranks - 1) * config.router.gate.experts * Index{sizeof(Segments::Range)}};
  }

  Mixtures& mixtures_;
  Index top_k_;
  Index width_;
  Experts experts_;
  Router router_;
  std::optional<Experts> shared_;
  BySlot<Dispatch> dispatches_;
};

}  // namespace

Value add_moe(Graph& graph, const std::string& name, Value input, const std::string& where,
              const MoeConfig& config) {
  return graph.add<Moe>(name, {input}, where, config);
}

}  // namespace shoal
