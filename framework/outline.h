#pragma once

#include <string_view>

#include "shoal/framework/batch.h"

namespace shoal {

// Refuses sequences that do not fit their rows, or their targets and contextual tokens, and names the layer.
void require_sound_outline(const Outline& outline, const Jagged& jagged, Index contextual,
                           std::string_view layer);

}  // namespace shoal
