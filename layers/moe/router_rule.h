#pragma once

#include "shoal/layers/moe/capacity.h"

namespace shoal {

struct RouterRule {
  GateRule gate;
  CapacityRule capacity;
  float aux_weight = 0;
  float z_weight = 0;
  float bias_rate = 0;
};

}  // namespace shoal
