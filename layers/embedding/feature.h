// Columns of the batch that are looked up in a table. All features of all tables share their launches.
#pragma once

#include <functional>

#include "shoal/framework/batch.h"
#include "shoal/layers/embedding/row_sum.h"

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

  bool pools() const { return is_bag && !unpooled; }
  Index positions(const Batch& batch) const {
    return is_bag ? batch.bags[field].capacity : batch.jagged.tokens;
  }
};

// Where a feature's positions go: see `Deduplicator`.
struct FeatureIds {
  const Feature* feature;
  Id* ids;
  std::int32_t* occurrences;
};
void copy_feature_ids(Device& device, const Batch& batch, std::span<const FeatureIds> features);

// What each of a feature's positions adds to its id's gradient.
struct FeatureTerms {
  const Feature* feature;
  Term* terms;
};
void list_feature_terms(Device& device, const Batch& batch, std::span<const FeatureTerms> features);

}  // namespace shoal
