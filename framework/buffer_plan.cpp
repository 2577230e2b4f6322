#include "shoal/framework/buffer_plan.h"

#include <algorithm>
#include <numeric>

namespace shoal {

// Largest first, each into the lowest gap that holds it.
BufferPlan plan_buffers(std::span<const BufferNeed> needs) {
  constexpr Index kAlignment = 256;
  std::vector<std::size_t> by_size(needs.size());
  std::iota(by_size.begin(), by_size.end(), 0);
  std::sort(by_size.begin(), by_size.end(), [&](std::size_t a, std::size_t b) {
    return std::pair(-needs[a].bytes, a) < std::pair(-needs[b].bytes, b);
  });

  BufferPlan plan{std::vector<Index>(needs.size()), 0};
  std::vector<std::size_t> placed;  // By offset.
  for (const std::size_t index : by_size) {
    const BufferNeed& need = needs[index];
    Index offset = 0;
    for (const std::size_t other : placed) {
      if (needs[other].last < need.first || need.last < needs[other].first) {
        continue;
      }
      if (offset + need.bytes <= plan.offsets[other]) {
        break;
      }
      offset = std::max(offset, round_up(plan.offsets[other] + needs[other].bytes, kAlignment));
    }
    plan.offsets[index] = offset;
    plan.total_bytes = std::max(plan.total_bytes, offset + need.bytes);
    const auto after = std::find_if(placed.begin(), placed.end(),
                                    [&](std::size_t other) { return plan.offsets[other] > offset; });
    placed.insert(after, index);
  }
  return plan;
}

}  // namespace shoal
