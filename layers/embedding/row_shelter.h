#pragma once

#include "shoal/framework/array.h"
#include "shoal/layers/embedding/admission.h"
#include "shoal/layers/embedding/map_image.h"

namespace shoal {

// A table's weights and each of its optimizer states.
struct RowParts {
  static constexpr int kMost = 3;

  RowParts() = default;
  explicit RowParts(const Table& table);

  Rows parts[kMost];
  int count = 0;
  Index width = 0;  // Of all together.
};

// Host memory of bounded size for the rows that training changes before a save has written them.
class RowShelter {
 public:
  explicit RowShelter(Device& device) : device_(device), used_(device, 1) {}

  // Empties it. What memory it has it keeps, since pinning that takes longer than filling it.
  void open(Index most_bytes);
  void release();
  Index bytes() const { return committed_; }

  // For this many rows of each width, before each `take_in`. False if they might not fit.
  struct Need {
    Index rows = 0;
    Index width = 0;
  };
  bool make_room(std::span<const Need> needs);

  // Copies those of a step's rows that the image still wants from the table, from slot `first_slot` on.
  struct Threat {
    const Admission* step;
    const MapImage* image;
    Index first_slot = 0;
  };
  void take_in(std::span<const Threat> threats);

  // For a second thread, while the first trains. Queues a copy of the rows at `slots`, as they were when
  // their image was taken: part after part, each as fp32. Without `places`, the table must stand still.
  void read(Device& side, const RowParts& rows, const std::int32_t* places,
            std::span<const std::int32_t> slots, std::span<float* const> to) const;

 private:
  Index units_of(Index width) const { return ceil_div(width, unit_floats_); }
  float* floats() const { return memory_ ? reinterpret_cast<float*>(memory_->data()) : nullptr; }
  std::int64_t* unused() const { return reinterpret_cast<std::int64_t*>(report_->data()); }
  bool grow(Index bytes);

  Device& device_;
  std::unique_ptr<Reservation> memory_;
  Index most_bytes_ = 0;
  Index reserved_ = 0;
  Index committed_ = 0;
  Index unit_floats_ = 1;  // A place counts in these, so that it fits 32 bits.
  Array<std::int32_t> used_;
  Index promised_ = 0;  // To all steps since it was opened; in units, as `used_` and `unused` are.
  std::unique_ptr<Reservation> report_;
};

}  // namespace shoal
