#pragma once

#include "shoal/framework/array.h"
#include "shoal/layers/embedding/id_map.h"

namespace shoal {

// The entries of an IdMap as they were at one moment, and which of its slots a save is to write.
class MapImage {
 public:
  static constexpr Index kBytesPerSlot = sizeof(IdEntry) + sizeof(std::int32_t);
  // A slot's place is kNone if it is not to be written, this if its row is still in the table, and else where
  // the row has been put aside.
  static constexpr std::int32_t kInTable = -2;

  explicit MapImage(Device& device) : device_(device), entries_(device), places_(device), touched_(device) {}

  // Before `take`. An Error if memory runs out, which leaves the image as it was.
  void make_room(const IdMap& map, bool tracks_rows);
  void forget();
  bool has_room(const IdMap& map) const { return entries_.size() >= map.capacity(); }

  struct Taken {
    Index wanted = 0;
    std::vector<Id> removed;  // Ascending.
  };
  // Waits for the device. With `changes_only`, a slot is wanted if its entry differs from the last image's or
  // it has been touched since, and the ids that have left the map are listed.
  Taken take(const IdMap& map, bool changes_only);

  Index slots() const { return slots_; }
  const IdEntry* entries() const { return entries_.data(); }
  std::int32_t* places() const { return places_.data(); }
  // For steps to set, since a row may learn and its entry stay the same. Null unless rows are tracked.
  std::uint8_t* touched() const { return touched_.data(); }

 private:
  Device& device_;
  Array<IdEntry> entries_;
  Array<std::int32_t> places_;
  Array<std::uint8_t> touched_;
  Index slots_ = 0;
};

}  // namespace shoal
