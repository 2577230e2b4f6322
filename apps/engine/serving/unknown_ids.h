#pragma once

#include "shoal/layers/quantized/bag_lookup.h"

namespace shoal {

struct KnownIds {
  Index asked = 0;
  Index found = 0;
};

// Among the first positions of a lookup. Waits for the device.
KnownIds count_known_ids(Device& device, const BagLookup& lookup, Index positions);

}  // namespace shoal
