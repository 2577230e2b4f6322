#include "shoal/layers/registry.h"

#include "shoal/layers/dense/batch_norm.h"
#include "shoal/layers/dense/concat.h"
#include "shoal/layers/dense/cross.h"
#include "shoal/layers/dense/elementwise.h"
#include "shoal/layers/dense/interactions.h"
#include "shoal/layers/dense/mlp.h"
#include "shoal/layers/dense/norms.h"
#include "shoal/layers/dense/target_attention.h"
#include "shoal/layers/embedding/embedding_layer.h"
#include "shoal/layers/loss/in_batch_softmax.h"
#include "shoal/layers/loss/pointwise_losses.h"
#include "shoal/layers/loss/sampled_softmax.h"
#include "shoal/layers/sequence/hstu.h"
#include "shoal/layers/sequence/learned_position.h"
#include "shoal/layers/sequence/position_layers.h"
#include "shoal/layers/sequence/sasrec.h"
#include "shoal/layers/sequence/stu.h"

namespace shoal {
namespace {

void require_data_kind(LayerSpec& spec, std::string_view needed) {
  const std::string_view kind = spec.graph.schema().has_sequences() ? "events" : "rows";
  require(kind == needed, R"({}: a layer of type "{}" needs data.kind = "{}", but this job's is "{}")",
          spec.options.where(), spec.options.text("type"), needed, kind);
}

template <LayerFactory kMake>
Value only_for_events(LayerSpec& spec) {
  require_data_kind(spec, "events");
  return kMake(spec);
}

template <LayerFactory kMake>
Value only_for_rows(LayerSpec& spec) {
  require_data_kind(spec, "rows");
  return kMake(spec);
}

}  // namespace

const LayerRegistry& builtin_layers() {
  static const LayerRegistry registry{
      {"add", make_add},
      {"batch_norm", only_for_rows<make_batch_norm>},
      {"binary_cross_entropy", only_for_rows<make_binary_cross_entropy>},
      {"concat", make_concat},
      {"cross", make_cross},
      {"dot_interaction", make_dot_interaction},
      {"dropout", make_dropout},
      {"embedding", make_embedding},
      {"fm", only_for_rows<make_fm>},
      {"hstu", only_for_events<make_hstu>},
      {"in_batch_softmax", only_for_rows<make_in_batch_softmax>},
      {"layer_norm", make_layer_norm},
      {"learned_position", only_for_events<make_learned_position>},
      {"linear", make_linear},
      {"mlp", make_mlp},
      {"multiply", make_multiply},
      {"position", only_for_events<make_position>},
      {"relu", make_activation<Activation::Function::relu>},
      {"sampled_softmax", only_for_events<make_sampled_softmax>},
      {"sasrec", only_for_events<make_sasrec>},
      {"scale", make_scale},
      {"sigmoid", make_activation<Activation::Function::sigmoid>},
      {"silu", make_activation<Activation::Function::silu>},
      {"slice", make_slice},
      {"squared_error", only_for_rows<make_squared_error>},
      {"stu", only_for_events<make_stu>},
      {"subtract", make_subtract},
      {"sum", only_for_rows<make_sum>},
      {"tanh", make_activation<Activation::Function::tanh>},
      {"target_attention", only_for_rows<make_target_attention>},
      {"timestamp_position", only_for_events<make_timestamp_position>},
      {"unit_norm", make_unit_norm},
  };
  return registry;
}

}  // namespace shoal
