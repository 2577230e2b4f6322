// All that a shard holds, in no particular order, and by another way than a checkpoint's.
#pragma once

#include "shoal/layers/embedding/row_gather.h"
#include "shoal/layers/embedding/table_contents.h"

namespace shoal::testing {

inline IdMap::Listing list_all(IdMap& map, HostRows& rows) {
  Index cursor = 0;
  IdMap::Listing listing = map.list(cursor, map.size());
  for (const IdEntry& entry : listing.entries) {
    rows.ids.push_back(entry.id);
    rows.counts.push_back(entry.count);
    rows.last_seen.push_back(entry.last_seen);
  }
  return listing;
}

inline HostRows all_rows(Table& table) {
  Device& device = table.device();
  table.settle();
  HostRows rows;
  const Array<std::int32_t> slots(device, list_all(table.ids(), rows).slots);
  TensorBuffer staged(device);
  const auto read = [&](const Rows& from) {
    const Tensor packed = staged.resize_packed(slots.size(), from.width);
    const RowGather gather{from, Rows::of(packed), packed.rows, nullptr, slots.data()};
    gather_rows(device, {&gather, 1});
    return download(device, packed.row<float>(0), packed.rows * packed.cols);
  };
  rows.weights = read(table.store().arrays().weights);
  for (std::size_t state = 0; state < table.spec().state_names().size(); ++state) {
    rows.state.push_back(read(table.store().state(state)));
  }
  return rows;
}

inline HostRows all_waiting(Table& table) {
  table.settle();
  HostRows waiting;
  if (table.waiting() != nullptr && table.waiting()->size() > 0) {
    list_all(*table.waiting(), waiting);
  }
  return waiting;
}

}  // namespace shoal::testing
