#pragma once

#include "shoal/framework/graph_loader.h"
#include "shoal/layers/moe/experts.h"

namespace shoal {

struct MoeConfig {
  RouterRule router;
  Index hidden = 0;
  ExpertActivation::Kind activation = ExpertActivation::Kind::swiglu;
  Index shared_experts = 0;
};

// The graph must provide `Mixtures`.
Value add_moe(Graph& graph, const std::string& name, Value input, const std::string& where,
              const MoeConfig& config);

Value make_moe(LayerSpec& spec);

}  // namespace shoal
