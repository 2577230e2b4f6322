#include "shoal/layers/sequence/head_shape.h"

#include "shoal/layers/sequence/attention.h"

namespace shoal {

HeadShape read_head_shape(LayerSpec& spec, Index width) {
  const Index heads = spec.options.integer("heads", 1, {1, 256});
  const Index usual = smaller(ceil_div(width, heads), kMostHeadWidth);
  return {heads, spec.options.integer("attention_dim", usual, {1, kMostHeadWidth}),
          spec.options.integer("hidden_dim", usual, {1, kMostHeadWidth})};
}

bool splits_heads(Setup& setup, Index heads) {
  const Index ranks = setup.tensor_ranks();
  if (heads % ranks != 0) {
    setup.warn(fmt::format(
        "mesh.tensor = {} does not divide heads = {}, so each rank does all of the attention", ranks, heads));
  }
  return ranks > 1 && heads % ranks == 0;
}

}  // namespace shoal
