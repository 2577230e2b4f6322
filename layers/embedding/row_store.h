#pragma once

#include "shoal/framework/device.h"
#include "shoal/layers/embedding/table_spec.h"
#include "shoal/optim/row_update.h"

namespace shoal {

// A table's weights and optimizer state in reserved address space, so that growing moves no row.
class RowStore {
 public:
  enum class Place : std::uint8_t { device, host };

  RowStore(Device& device, const TableSpec& spec, Index most_rows, Place place);

  static Index row_bytes(const TableSpec& spec);

  const RowArrays& arrays() const { return arrays_; }
  // Optimizer state number `index`, as rows.
  Rows state(std::size_t index) const;
  // New rows hold anything.
  void grow(Index rows);

 private:
  std::unique_ptr<Reservation> weights_;
  std::vector<std::unique_ptr<Reservation>> states_;
  RowArrays arrays_;
};

}  // namespace shoal
