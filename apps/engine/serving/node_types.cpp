#include "shoal/engine/serving/node_types.h"

#include "shoal/layers/dense/affine_norm.h"
#include "shoal/layers/dense/concat.h"
#include "shoal/layers/dense/linear.h"
#include "shoal/layers/embedding/embedding_layer.h"
#include "shoal/layers/moe/mix.h"
#include "shoal/layers/registry.h"

namespace shoal {
namespace {

Value make_packed_embedding(LayerSpec& spec) {
  auto& features = spec.graph.service<PackedFeatures>();
  const std::string table = spec.options.text("table");
  require(features.widths.contains(table), "{}: there is no table '{}'", spec.options.where("table"), table);
  return add_embedding(spec, features.widths.at(table),
                       [&](Feature feature) { features.by_table.emplace_back(table, std::move(feature)); });
}

Value make_linear_relu(LayerSpec& spec) {
  spec.inputs = {joined_inputs(spec)};
  return spec.add<Linear>(
      Linear::Config{.width = spec.options.integer("dim", {}, {1, kMostWidth}),
                     .bias = spec.options.flag("bias") ? std::optional(Initializer{}) : std::nullopt,
                     .relu = true});
}

Value make_swish_norm(LayerSpec& spec) {
  return spec.add<AffineNorm>(static_cast<float>(spec.options.number("epsilon")),
                              AffineNorm::Output::gated_input);
}

Extent read_extent(Options& options, std::string_view key) {
  const std::vector<Index> ends = options.integers(key, {}, {0, kMostWidth});
  require(ends.size() == 2 && ends[0] <= ends[1], "{}: expected a beginning and an end", options.where(key));
  return {ends[0], ends[1]};
}

Value make_mix(LayerSpec& spec) {
  spec.expect_inputs(2);
  return spec.add<Mix>(spec.options.integer("dim", {}, {1, kMostWidth}),
                       Mix::Members{read_extent(spec.options, "own"), read_extent(spec.options, "common")});
}

LayerRegistry make_registry() {
  LayerRegistry types = builtin_layers();
  // These need a table that trains.
  types.erase("sampled_softmax");
  types.erase("shared_softmax");
  types["embedding"] = make_packed_embedding;
  types.insert({{"linear_relu", make_linear_relu}, {"mix", make_mix}, {"swish_norm", make_swish_norm}});
  return types;
}

}  // namespace

const LayerRegistry& node_types() {
  static const LayerRegistry types = make_registry();
  return types;
}

}  // namespace shoal
