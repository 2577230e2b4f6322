#include "shoal/framework/error.h"
#include "shoal/framework/launch.h"
#include "shoal/layers/loss/shared_negatives.h"

namespace shoal {
namespace {

struct Draw {
  RandomKey key;
  const StepFacts* facts;
  const Id* catalogue;
  Index catalogue_size, uniform;
  const Id* drawn_targets;
  Id* ids;
  std::int32_t* occurrences;  // Optional.

  SHOAL_HOST_DEVICE void operator()(Index i) const {
    ids[i] =
        i < uniform ? catalogue[key.with(facts->step).below(i, catalogue_size)] : drawn_targets[i - uniform];
    if (occurrences != nullptr) {
      occurrences[i] = 0;
    }
  }
};

struct ExpectedCounts {
  const Id* catalogue;
  const float* shares;  // Null if the count is the same for all ids, and so cancels.
  Index catalogue_size;
  float of_uniform, in_batch;

  SHOAL_HOST_DEVICE float log_of(Id id) const {
    if (shares == nullptr) {
      return 0;
    }
    return logf(of_uniform + in_batch * shares[last_up_to(catalogue, catalogue_size, id)]);
  }
};

struct Find {
  ExpectedCounts counts;
  const Id* ids;
  const std::int32_t* row_of;
  const std::int32_t* presence;
  std::int32_t* rows;
  float* log_counts;

  SHOAL_HOST_DEVICE void operator()(Index i) const {
    const bool has_row = row_of[i] != kNone && (presence == nullptr || presence[row_of[i]] != kNone);
    rows[i] = has_row ? row_of[i] : kNone;
    log_counts[i] = has_row ? counts.log_of(ids[i]) : 0;
  }
};

}  // namespace

SharedNegatives::SharedNegatives(Lookup& lookup, RandomKey key, Index uniform, Index in_batch, bool corrects)
    : device_(lookup.table().device()),
      lookup_(lookup),
      key_(key),
      uniform_(uniform),
      in_batch_(in_batch),
      corrects_(corrects && in_batch > 0),
      ids_(device_, count()),
      of_negatives_{Array<std::int32_t>(device_), Array<float>(device_)},
      of_targets_{Array<std::int32_t>(device_), Array<float>(device_)} {
  IdSource source;
  source.count = [this](const Batch& /*batch*/) {
    return count();
  };
  source.write = [this](const Batch& batch, Id* ids, std::int32_t* occurrences) {
    draw(batch, ids, occurrences);
  };
  source_ = lookup.add_source(std::move(source));
}

void SharedNegatives::draw(const Batch& batch, Id* ids, std::int32_t* occurrences) const {
  const Array<Id>& catalogue = lookup_.catalogue();
  ensure(catalogue.size() > 0, "table '{}' has no catalogue to draw from", lookup_.table().spec().name);
  for_each(device_, count(),
           Draw{key_, batch.facts, catalogue.data(), catalogue.size(), uniform_, batch.drawn_targets, ids,
                occurrences});
}

SharedNegatives::Found SharedNegatives::find(const Id* ids, const std::int32_t* row_of, Index count,
                                             Room& room) const {
  const Array<Id>& catalogue = lookup_.catalogue();
  const ExpectedCounts counts{
      catalogue.data(), corrects_ ? lookup_.shares().data() : nullptr, catalogue.size(),
      static_cast<float>(uniform_) / static_cast<float>(catalogue.size()), static_cast<float>(in_batch_)};
  for_each(device_, count,
           Find{counts, ids, row_of, lookup_.answer().presence, room.rows.resize(count),
                room.log_counts.resize(count)});
  return {room.rows.data(), room.log_counts.data()};
}

// The ids are drawn again, since those that were asked for may be a step ahead by now.
SharedNegatives::Found SharedNegatives::find_negatives(const Batch& batch) {
  draw(batch, ids_.data(), nullptr);
  return find(ids_.data(), lookup_.answer().row_of[source_], count(), of_negatives_);
}

SharedNegatives::Found SharedNegatives::find_targets(const Id* ids, const std::int32_t* row_of,
                                                     Index tokens) {
  return find(ids, row_of, tokens, of_targets_);
}

}  // namespace shoal
