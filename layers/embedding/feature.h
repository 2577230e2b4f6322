// Columns of the batch that are looked up in a table. All features of all tables share their launches.
#pragma once

#include <functional>

#include "shoal/framework/batch.h"
#include "shoal/framework/parameter.h"
#include "shoal/layers/embedding/row_sum.h"
#include "shoal/layers/embedding/table_spec.h"

namespace shoal {

// Turns a field of ids or bags into a matrix with a row for each token, or for each entry of the bags.
struct Feature {
  int field = 0;
  bool is_bag = false;
  bool mean = false;  // Bags are summed otherwise.
  // Asked for while a step is queued. Their rows start on 16 bytes, and those of one table have one type.
  std::function<Tensor()> output;
  std::function<Tensor()> gradient;
  bool unpooled = false;  // Each entry of the bags keeps its row, without its weight.
  int layer = 0;

  bool pools() const { return is_bag && !unpooled; }
  Index positions(const Batch& batch) const {
    return is_bag ? batch.bags[field].capacity : batch.jagged.tokens;
  }
};

// The ranks along the tensor axis have the same samples, and each asks for some of their ids: as a rule those
// whose owner has its coordinate. So an id counts once, and travels once.
struct IdShare {
  TensorSplit split;
  Sharding sharding = Sharding::modulo;
  int ranks = 1;

  SHOAL_HOST_DEVICE bool has(Id id) const {
    const Sharding by = sharding == Sharding::replicated ? Sharding::hashed : sharding;
    return split.parts == 1 || owner_of(id, ranks, by) % split.parts == split.coordinate;
  }
};

// Where a feature's positions go: see `Deduplicator`.
struct FeatureIds {
  const Feature* feature;
  Id* ids;
  std::int32_t* occurrences;
  IdShare share;
};
void copy_feature_ids(Device& device, const Batch& batch, std::span<const FeatureIds> features);
// Leaves the ids to be read, but not counted.
void cancel_occurrences(Device& device, std::int32_t* occurrences, Index count);

// What each of a feature's positions adds to its id's gradient.
struct FeatureTerms {
  const Feature* feature;
  Term* terms;
};
void list_feature_terms(Device& device, const Batch& batch, std::span<const FeatureTerms> features);

}  // namespace shoal
