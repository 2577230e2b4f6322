// What the kernels of a row cache see, and do to single lines.
#pragma once

#include "shoal/framework/atomic.h"
#include "shoal/framework/segments.h"
#include "shoal/optim/row_update.h"

namespace shoal {

struct CacheLines {
  enum Mark : std::uint8_t { kIdle, kHit, kBroughtAhead };

  RowArrays cached;
  RowArrays home;
  bool read_only;
  std::int32_t* line_of_slot;
  std::int32_t* slot_in_line;
  std::int64_t* stamps;  // The last turn that wanted each line.
  std::uint8_t* marks;
  std::int64_t* hand;
  Index count;
  std::int64_t turn;  // Lines stamped with it, or later, are in use. Work ahead stamps the next.

  // Work ahead gives up soon, and returns kNone.
  SHOAL_HOST_DEVICE std::int32_t take_line(bool ahead) const {
    constexpr Index kTriesAhead = 64;
    for (Index tries = 0; !ahead || tries < kTriesAhead; ++tries) {
      const Index line = take_ticket(hand) % count;
      const std::int64_t stamp = atomic_load(stamps + line);
      if (stamp >= turn) {
        continue;
      }
      if (atomic_load(marks + line) == kHit) {
        atomic_store<std::uint8_t>(marks + line, kIdle);
      } else if (atomic_exchange_if(stamps + line, stamp, turn + (ahead ? 1 : 0)) == stamp) {
        atomic_store<std::uint8_t>(marks + line, ahead ? kBroughtAhead : kIdle);
        return static_cast<std::int32_t>(line);
      }
    }
    return kNone;
  }

  // The slot whose row must go home before the line is reused, or kNone.
  SHOAL_HOST_DEVICE std::int32_t slot_to_save(Index line) const {
    return read_only ? kNone : slot_in_line[line];
  }

  // By all workers together, once they have read what the line held.
  SHOAL_HOST_DEVICE void assign(std::int32_t line, std::int32_t slot, Lanes lanes) const {
    lanes.meet();
    if (lanes.leader()) {
      if (slot_in_line[line] != kNone) {
        line_of_slot[slot_in_line[line]] = kNone;
      }
      line_of_slot[slot] = line;
      slot_in_line[line] = slot;
    }
  }
};

// Warps that move rows across the bus: enough to fill it, and few enough to leave the GPU to the step.
constexpr Index kRowMovers = 1024;

#ifdef __CUDA_ARCH__
template <class Unit>
__device__ void copy_units(void* to, const void* from, Index bytes, Lanes lanes) {
  lanes.each(bytes / sizeof(Unit),
             [&](Index i) { static_cast<Unit*>(to)[i] = static_cast<const Unit*>(from)[i]; });
}
#endif

SHOAL_HOST_DEVICE void copy_bytes(void* to, const void* from, Index bytes, [[maybe_unused]] Lanes lanes) {
#ifdef __CUDA_ARCH__
  if (bytes % 16 == 0) {
    copy_units<uint4>(to, from, bytes, lanes);
  } else if (bytes % 4 == 0) {
    copy_units<std::uint32_t>(to, from, bytes, lanes);
  } else {
    copy_units<std::uint16_t>(to, from, bytes, lanes);
  }
#else
  memcpy(to, from, bytes);
#endif
}

SHOAL_HOST_DEVICE void copy_row(const RowArrays& to, Index to_row, const RowArrays& from, Index from_row,
                                Lanes lanes) {
  const Index state_bytes = to.state_width * Index{sizeof(float)};
  copy_bytes(to.weights.at(to_row), from.weights.at(from_row), to.weights.pitch, lanes);
  if (to.first != nullptr) {
    copy_bytes(to.first + to.state_offset(to_row), from.first + from.state_offset(from_row), state_bytes,
               lanes);
  }
  if (to.second != nullptr) {
    copy_bytes(to.second + to.state_offset(to_row), from.second + from.state_offset(from_row), state_bytes,
               lanes);
  }
}

}  // namespace shoal
