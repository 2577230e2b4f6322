#include "shoal/engine/driven/bag_offsets.h"
#include "shoal/framework/atomic.h"
#include "shoal/framework/launch_parts.h"

namespace shoal {
namespace {

struct Narrow {
  BagOffsets offsets;
  Index bags;

  SHOAL_HOST_DEVICE void operator()(Index i) const {
    if (offsets.given == nullptr) {
      offsets.narrowed[i] = i == bags ? static_cast<std::int32_t>(offsets.ids) : 0;
      return;
    }
    const std::int64_t offset = offsets.given[i];
    const bool follows = i == 0 ? offset == 0 : offset >= offsets.given[i - 1];
    if (!follows || (i == bags && offset != offsets.ids)) {
      atomic_store(offsets.fault, 1);
    }
    offsets.narrowed[i] = static_cast<std::int32_t>(offset);
  }
};

struct SetStep {
  StepFacts* facts;
  Index step;

  SHOAL_HOST_DEVICE void operator()(Index /*only*/) const { *facts = {step, 1}; }
};

}  // namespace

void narrow_offsets(Device& device, std::span<const BagOffsets> features, Index bags) {
  Parts<Narrow> parts;
  for (const BagOffsets& offsets : features) {
    parts.add(bags + 1, {offsets, bags});
  }
  for_each(device, parts);
}

void set_step(Device& device, StepFacts* facts, Index step) {
  for_each(device, 1, SetStep{facts, step});
}

}  // namespace shoal
