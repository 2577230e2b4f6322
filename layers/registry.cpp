#include "shoal/layers/registry.h"

#include "shoal/layers/dense/elementwise.h"
#include "shoal/layers/dense/linear.h"
#include "shoal/layers/dense/norms.h"
#include "shoal/layers/embedding/embedding_layer.h"
#include "shoal/layers/loss/sampled_softmax.h"
#include "shoal/layers/sequence/hstu.h"
#include "shoal/layers/sequence/learned_position.h"
#include "shoal/layers/sequence/sasrec.h"

namespace shoal {

const LayerRegistry& builtin_layers() {
  static const LayerRegistry registry{
      {"add", make_add},
      {"dropout", make_dropout},
      {"embedding", make_embedding},
      {"hstu", make_hstu},
      {"layer_norm", make_layer_norm},
      {"learned_position", make_learned_position},
      {"linear", make_linear},
      {"relu", make_relu},
      {"sampled_softmax", make_sampled_softmax},
      {"sasrec", make_sasrec},
      {"silu", make_silu},
      {"unit_norm", make_unit_norm},
  };
  return registry;
}

}  // namespace shoal
