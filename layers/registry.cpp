#include "shoal/layers/registry.h"

#include "shoal/layers/dense/concat.h"
#include "shoal/layers/dense/elementwise.h"
#include "shoal/layers/dense/linear.h"
#include "shoal/layers/dense/norms.h"
#include "shoal/layers/embedding/embedding_layer.h"
#include "shoal/layers/loss/binary_cross_entropy.h"
#include "shoal/layers/loss/sampled_softmax.h"
#include "shoal/layers/sequence/hstu.h"
#include "shoal/layers/sequence/learned_position.h"
#include "shoal/layers/sequence/sasrec.h"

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
      {"binary_cross_entropy", only_for_rows<make_binary_cross_entropy>},
      {"concat", make_concat},
      {"dropout", make_dropout},
      {"embedding", make_embedding},
      {"hstu", only_for_events<make_hstu>},
      {"layer_norm", make_layer_norm},
      {"learned_position", only_for_events<make_learned_position>},
      {"linear", make_linear},
      {"relu", make_relu},
      {"sampled_softmax", only_for_events<make_sampled_softmax>},
      {"sasrec", only_for_events<make_sasrec>},
      {"silu", make_silu},
      {"unit_norm", make_unit_norm},
  };
  return registry;
}

}  // namespace shoal
