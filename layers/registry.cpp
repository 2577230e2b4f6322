#include "shoal/layers/registry.h"

#include "shoal/layers/dense/batch_norm.h"
#include "shoal/layers/dense/clock.h"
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
#include "shoal/layers/loss/shared_softmax.h"
#include "shoal/layers/moe/moe.h"
#include "shoal/layers/moe/multi_task.h"
#include "shoal/layers/sequence/assemble.h"
#include "shoal/layers/sequence/candidates.h"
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

void require_candidates(LayerSpec& spec, bool needed) {
  require(spec.graph.schema().has_candidates() == needed, R"({}: a layer of type "{}" {})",
          spec.options.where(), spec.options.text("type"),
          needed ? "needs candidates to rank; set data.candidates"
                 : "is for retrieval, but this job ranks, as it sets data.candidates");
}

template <LayerFactory kMake>
Value only_for_retrieval(LayerSpec& spec) {
  require_data_kind(spec, "events");
  require_candidates(spec, false);
  return kMake(spec);
}

template <LayerFactory kMake>
Value only_for_candidates(LayerSpec& spec) {
  require_data_kind(spec, "events");
  require_candidates(spec, true);
  return kMake(spec);
}

template <LayerFactory kMake>
Value only_for_ranking(LayerSpec& spec) {
  const BatchSchema& schema = spec.graph.schema();
  require(!schema.has_sequences() || schema.has_candidates(),
          R"({}: a layer of type "{}" needs data.kind = "rows", or data.candidates to rank)",
          spec.options.where(), spec.options.text("type"));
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
      {"assemble", only_for_candidates<make_assemble>},
      {"batch_norm", only_for_rows<make_batch_norm>},
      {"binary_cross_entropy", only_for_ranking<make_binary_cross_entropy>},
      {"candidates", only_for_candidates<make_candidates>},
      {"clock", make_clock},
      {"concat", make_concat},
      {"cross", make_cross},
      {"dot_interaction", make_dot_interaction},
      {"dropout", make_dropout},
      {"embedding", make_embedding},
      {"fm", only_for_rows<make_fm>},
      {"hstu", only_for_retrieval<make_hstu>},
      {"in_batch_softmax", only_for_rows<make_in_batch_softmax>},
      {"layer_norm", make_layer_norm},
      {"learned_position", only_for_retrieval<make_learned_position>},
      {"linear", make_linear},
      {"mlp", make_mlp},
      {"mmoe", make_mmoe},
      {"moe", make_moe},
      {"multiply", make_multiply},
      {"ple", make_ple},
      {"position", only_for_events<make_position>},
      {"relu", make_activation<Activation::Function::relu>},
      {"sampled_softmax", only_for_retrieval<make_sampled_softmax>},
      {"sasrec", only_for_retrieval<make_sasrec>},
      {"scale", make_scale},
      {"shared_softmax", only_for_retrieval<make_shared_softmax>},
      {"sigmoid", make_activation<Activation::Function::sigmoid>},
      {"silu", make_activation<Activation::Function::silu>},
      {"slice", make_slice},
      {"squared_error", only_for_ranking<make_squared_error>},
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
