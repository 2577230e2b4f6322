#include "shoal/framework/launch.h"
#include "shoal/layers/quantized/offset_repair.h"

namespace shoal {
namespace {

struct Offsets {
  IndexList given;
  Index bags;
  Index positions;
  Index* repaired;
  std::int32_t* is_unsound;
  Violations* violations;
};

struct CopyOffsets : Offsets {
  SHOAL_HOST_DEVICE void operator()(Index i) const {
    if (i == 0 && violations != nullptr) {
      *violations = {};
    }
    repaired[i] = given[i];
    if (given[i] < 0 || (i < bags ? given[i] > given[i + 1] : given[i] != positions)) {
      atomic_store(is_unsound, 1);
    }
  }
};

// Each repair depends on those before it. They are rare, so one thread makes them.
struct RepairInOrder : Offsets {
  SHOAL_HOST_DEVICE void count(Index bag) const {
    if (violations != nullptr) {
      violations->add(&violations->first_bag, bag);
    }
  }

  SHOAL_HOST_DEVICE void operator()(Index /*only*/) const {
    if (*is_unsound == 0) {
      return;
    }
    *is_unsound = 0;
    if (repaired[bags] != positions) {
      repaired[bags] = positions;
      count(larger<Index>(bags - 1, 0));
    }
    for (Index bag = 0; bag < bags; ++bag) {
      if (repaired[bag] < 0 || repaired[bag] > repaired[bag + 1] || repaired[bag + 1] > positions) {
        repaired[bag] = smaller(larger<Index>(repaired[bag], 0), positions);
        repaired[bag + 1] = smaller(larger(repaired[bag + 1], repaired[bag]), positions);
        count(bag);
      }
    }
  }
};

struct ClearLooseRows {
  IndexList offsets;
  Index bags;
  std::byte* out;
  Index pitch;

  SHOAL_HOST_DEVICE void operator()(Index position) const {
    if (position < offsets[0] || position >= offsets[bags]) {
      memset(out + position * pitch, 0, pitch);
    }
  }
};

}  // namespace

IndexList OffsetRepair::repair(IndexList offsets, Index bags, Index positions, Violations* violations) {
  const Offsets all{offsets, bags, positions, repaired_.resize(bags + 1), is_unsound_.data(), violations};
  for_each(device_, bags + 1, CopyOffsets{all});
  for_each(device_, 1, RepairInOrder{all});
  return IndexList::of(repaired_.data());
}

void clear_loose_rows(Device& device, IndexList offsets, Index bags, Index positions, std::byte* out,
                      Index pitch) {
  for_each(device, positions, ClearLooseRows{offsets, bags, out, pitch});
}

}  // namespace shoal
