#include "shoal/framework/bag_entries.h"
#include "shoal/framework/error.h"
#include "shoal/framework/launch_parts.h"
#include "shoal/layers/embedding/feature.h"

namespace shoal {
namespace {

struct CopyIds {
  const Id* from;
  const std::int32_t* live;  // Positions from here on are padding.
  Id* ids;
  std::int32_t* occurrences;
  IdShare share;

  SHOAL_HOST_DEVICE void operator()(Index p) const {
    const Id id = p < *live ? from[p] : 0;
    ids[p] = id;
    occurrences[p] = p < *live && share.has(id) ? 1 : kNone;
  }
};

struct CancelOccurrences {
  std::int32_t* occurrences;

  SHOAL_HOST_DEVICE void operator()(Index p) const { occurrences[p] = occurrences[p] == kNone ? kNone : 0; }
};

struct ListTerms {
  Rows gradient;
  BagEntries entries;
  bool pools;
  bool mean;
  Term* terms;

  SHOAL_HOST_DEVICE void operator()(Index p) const {
    if (!pools) {
      terms[p] = {gradient.at(p), 1};
    } else if (entries.is_padding(p)) {
      terms[p] = {gradient.data, 0};
    } else {
      const Index token = entries.token_of(p);
      const float scale = mean ? 1 / static_cast<float>(entries.end(token) - entries.begin(token)) : 1;
      terms[p] = {gradient.at(token), scale * entries.weight(p)};
    }
  }
};

}  // namespace

void copy_feature_ids(Device& device, const Batch& batch, std::span<const FeatureIds> features) {
  Parts<CopyIds> parts;
  for (const auto& [feature, ids, occurrences, share] : features) {
    if (feature->is_bag) {
      const Bags& bags = batch.bags[feature->field];
      parts.add(bags.capacity, {bags.ids, bags.offsets + batch.jagged.tokens, ids, occurrences, share});
    } else {
      parts.add(batch.jagged.tokens, {batch.fields[feature->field],
                                      batch.jagged.offsets + batch.jagged.samples, ids, occurrences, share});
    }
  }
  for_each(device, parts);
}

void cancel_occurrences(Device& device, std::int32_t* occurrences, Index count) {
  for_each(device, count, CancelOccurrences{occurrences});
}

void list_feature_terms(Device& device, const Batch& batch, std::span<const FeatureTerms> features) {
  Parts<ListTerms> parts;
  for (const auto& [feature, terms] : features) {
    const Tensor gradient = feature->gradient();
    ensure(gradient.aligned(), "the gradient of a feature must have aligned rows");
    parts.add(feature->positions(batch), {Rows::of(gradient), BagEntries(batch, feature->field),
                                          feature->pools(), feature->mean, terms});
  }
  for_each(device, parts);
}

}  // namespace shoal
