// A count filter of fixed size: a count-min sketch with conservative updates.
#pragma once

#include "shoal/comm/group.h"
#include "shoal/layers/embedding/id_map.h"
#include "shoal/layers/embedding/table_spec.h"

namespace shoal {

// An id has a few cells, and none of them is ever below its count. A step first reads all its estimates and
// then raises cells to maxima, so the outcome does not depend on any order, or on the number of ranks.
struct SketchView {
  static constexpr int kCellsPerId = 4;

  std::uint32_t* words = nullptr;
  Index generation_words = 0;
  std::uint32_t cell_bits = 0;  // A power of two, just enough for a count below the threshold.
  bool has_older = false;       // A second generation follows the first.

  SHOAL_HOST_DEVICE std::uint32_t estimate(Id id) const {
    std::uint32_t least = mask();
    for (int number = 0; number < kCellsPerId; ++number) {
      const Cell cell = cell_of(id, number);
      const std::uint32_t older = has_older ? cell.word[generation_words] >> cell.shift & mask() : 0;
      least = smaller(least, larger(*cell.word >> cell.shift & mask(), older));
    }
    return least;
  }

  SHOAL_HOST_DEVICE void raise(Id id, std::uint32_t count) const {
    for (int number = 0; number < kCellsPerId; ++number) {
      const Cell cell = cell_of(id, number);
      std::uint32_t seen = atomic_load(cell.word);
      while ((seen >> cell.shift & mask()) < count) {
        const std::uint32_t raised = (seen & ~(mask() << cell.shift)) | count << cell.shift;
        const std::uint32_t before = atomic_exchange_if(cell.word, seen, raised);
        seen = before == seen ? raised : before;
      }
    }
  }

 private:
  struct Cell {
    std::uint32_t* word;
    std::uint32_t shift;
  };

  SHOAL_HOST_DEVICE std::uint32_t mask() const { return ~0U >> (32 - cell_bits); }

  // Checkpoints depend on this.
  SHOAL_HOST_DEVICE Cell cell_of(Id id, int number) const {
    const std::uint64_t hash = RandomKey(static_cast<std::uint64_t>(id)).bits64(number + 1);
    return {words + scale_to(hash, generation_words), static_cast<std::uint32_t>(hash) * cell_bits % 32};
  }
};

// Every rank has the whole sketch, since ids that share a cell may have any owners.
//
// With an evictor there are two generations. Seeing an id carries its estimate into the younger, so the
// older can be dropped once it has been closed for longer than any counter may be idle.
class CountSketch {
 public:
  CountSketch(Device& device, const TableSpec& spec);

  SketchView view() const { return view_; }
  Index generations() const { return view_.has_older ? 2 : 1; }
  Array<std::uint32_t>& words() { return words_; }
  // When the older generation was closed. Empty if it never held anything.
  std::optional<std::int64_t>& closed_at() { return closed_at_; }

  // Raises each id's cells to counts[i], which is kNone where there is nothing to note. With `owners` it is
  // collective, and takes in the ids of all of them.
  void raise(const DistinctIds& ids, const std::int32_t* counts, Group* owners);
  // The share of the younger generation's cells that are in use, from a sample. Waits for the device.
  double load() const;
  void forget_idle(std::int64_t now, Index evict_after);

 private:
  Device& device_;
  Array<std::uint32_t> words_;
  SketchView view_;
  std::optional<std::int64_t> closed_at_;
  Array<Id> all_ids_;
  Array<std::int32_t> all_counts_;
};

}  // namespace shoal
