#include "shoal/framework/error.h"
#include "shoal/framework/launch_parts.h"
#include "shoal/layers/embedding/row_gather.h"
#include "shoal/layers/embedding/row_start.h"
#include "shoal/layers/embedding/table_contents.h"

namespace shoal {
namespace {

// A block of a checkpoint takes one thread, so that no others spin while the next block is being read.
constexpr Index kRowsOfAThread = Index{1} << 17;

struct Enter {
  IdMapView map;
  const IdEntry* entries;
  bool overwrite;
  std::int32_t* slots;
  std::uint8_t* fresh;
  Index count;

  void foresee(Index i) const {
    constexpr Index kFar = 16;
    if (i + kFar < count) {
      map.prefetch(entries[i + kFar].id, entries[i + kFar / 2].id);
    }
  }

  SHOAL_HOST_DEVICE void operator()(Index i) const {
    const std::int32_t slot = map.find(entries[i].id);
    if (slot != kNone && overwrite) {
      map.entries[slot].count = entries[i].count;
      map.entries[slot].last_seen = entries[i].last_seen;
    }
    slots[i] = slot == kNone ? map.add(entries[i]) : slot;
    fresh[i] = slot == kNone ? 1 : 0;
  }
};

struct Scatter {
  const float* values;  // Null for zeros.
  const std::int32_t* slots;
  Rows to;

  SHOAL_HOST_DEVICE void operator()(Index i, Lanes lanes) const {
    to.with_elements(to.at(slots[i]), [&](auto* row) {
      lanes.each(to.width,
                 [&](Index c) { narrow(values == nullptr ? 0 : values[i * to.width + c], row[c]); });
    });
  }
};

struct FindEntries {
  IdMapView map;
  const Id* ids;
  std::int32_t* slots;
  IdEntry* entries;

  SHOAL_HOST_DEVICE void operator()(Index i) const {
    slots[i] = map.find(ids[i]);
    entries[i] = slots[i] == kNone ? IdEntry{ids[i], IdEntry::kFree, 0} : map.entries[slots[i]];
  }
};

struct EraseSlots {
  IdMapView map;
  const std::int32_t* slots;

  SHOAL_HOST_DEVICE void operator()(Index i) const {
    if (slots[i] != kNone) {
      map.erase(slots[i]);
    }
  }
};

// The slots and entries of some ids, which need not be in the map.
struct Found {
  Found(Device& device, const IdMap& map, std::span<const Id> ids) : slots(device, count_of(ids)) {
    Array<Id> staged(device);
    staged.assign(ids);
    const Array<IdEntry> copies(device, count_of(ids));
    for_each(device, count_of(ids), FindEntries{map.view(), staged.data(), slots.data(), copies.data()});
    entries = copies.to_host();
  }

  Array<std::int32_t> slots;
  std::vector<IdEntry> entries;
};

struct ListSlots {
  IdMapView map;
  Index first;
  std::int32_t* slots;

  SHOAL_HOST_DEVICE void operator()(Index i) const {
    slots[i] = map.holds(first + i) ? static_cast<std::int32_t>(first + i) : kNone;
  }
};

// Ids that have been put into a map that had room for them.
struct Entered {
  Entered(Device& device, const IdMap& map, const RowsView& rows, bool overwrite)
      : slots(device, count_of(rows.ids)), fresh(device, count_of(rows.ids)) {
    std::vector<IdEntry> entries;
    entries.reserve(rows.ids.size());
    for (std::size_t i = 0; i < rows.ids.size(); ++i) {
      entries.push_back({rows.ids[i], rows.counts.empty() ? 0 : rows.counts[i],
                         rows.last_seen.empty() ? 0 : rows.last_seen[i]});
      require(entries.back().count >= 0, "id {} has a negative count", rows.ids[i]);
    }
    const Array<IdEntry> staged(device, entries);
    Parts<Enter> parts;
    parts.add(staged.size(),
              {map.view(), staged.data(), overwrite, slots.data(), fresh.data(), staged.size()});
    for_each(device, parts, kRowsOfAThread);
    device.synchronize();
  }

  Array<std::int32_t> slots;
  Array<std::uint8_t> fresh;
};

Entered enter_rows(Table& table, const RowsView& rows, bool overwrite) {
  table.settle();
  if (table.cache() != nullptr) {
    table.cache()->empty();
  }
  table.ids().size();
  table.make_room_for_rows(count_of(rows.ids));
  return {table.device(), table.ids(), rows, overwrite};
}

void scatter(Device& device, std::span<const float> values, const Array<std::int32_t>& slots,
             const Rows& to) {
  ensure(values.empty() || count_of(values) == slots.size() * to.width, "{} values do not fill {} rows of {}",
         values.size(), slots.size(), to.width);
  const float* from = values.empty() ? nullptr : values.data();
  if (device.is_cuda() && from != nullptr) {
    void* staged = device.workspace(static_cast<Index>(values.size_bytes()));
    device.copy(staged, from, static_cast<Index>(values.size_bytes()));
    from = static_cast<const float*>(staged);
  }
  Parts<Scatter> parts;
  parts.add(slots.size(), {from, slots.data(), to});
  for_rows(device, parts, kRowsOfAThread);
  device.synchronize();
}

void gather_into(Device& device, const Rows& from, const std::int32_t* slots, const Tensor& to) {
  RowGather gather{from, Rows::of(to), to.rows};
  gather.places = slots;
  gather_rows(device, {&gather, 1});
}

std::vector<float> values_at(Device& device, const Rows& from, const Array<std::int32_t>& slots) {
  TensorBuffer staged(device);
  const Tensor packed = staged.resize_packed(slots.size(), from.width);
  gather_into(device, from, slots.data(), packed);
  return download(device, packed.row<float>(0), slots.size() * from.width);
}

HostRows entries_of(const std::vector<IdEntry>& entries) {
  HostRows rows;
  for (const IdEntry& entry : entries) {
    rows.ids.push_back(entry.id);
    rows.counts.push_back(entry.count);
    rows.last_seen.push_back(entry.last_seen);
  }
  return rows;
}

}  // namespace

HostRows read_rows(Table& table, std::span<const Id> ids) {
  table.settle();
  if (ids.empty()) {
    return {};
  }
  const Found found(table.device(), table.ids(), ids);
  HostRows rows = entries_of(found.entries);
  rows.weights = values_at(table.device(), table.store().arrays().weights, found.slots);
  return rows;
}

void add_ids(Table& table, std::span<const Id> ids) {
  constexpr Index kPiece = Index{1} << 18;
  for (Index first = 0; first < count_of(ids); first += kPiece) {
    const std::span<const Id> piece = ids.subspan(first, smaller(kPiece, count_of(ids) - first));
    const Entered entered = enter_rows(table, {piece}, false);
    Array<Id> staged(table.device());
    staged.assign(piece);
    const RowStart start{&table,
                         table.store().arrays(),
                         {{staged.data(), staged.size()}, entered.slots.data(), entered.fresh.data()}};
    start_rows(table.device(), {&start, 1});
    table.device().synchronize();
  }
}

std::vector<Id> write_rows(Table& table, const RowsView& rows) {
  const std::size_t states = table.spec().state_names().size();
  ensure(rows.state.empty() || rows.state.size() == states, "table '{}' keeps other optimizer state",
         table.spec().name);
  const Entered entered = enter_rows(table, rows, true);
  scatter(table.device(), rows.weights, entered.slots, table.store().arrays().weights);
  const std::vector<float> zeros;
  for (std::size_t state = 0; state < states; ++state) {
    scatter(table.device(), rows.state.empty() ? zeros : rows.state[state], entered.slots,
            table.store().state(state));
  }
  const std::vector<std::uint8_t> fresh = entered.fresh.to_host();
  std::vector<Id> known;
  for (std::size_t i = 0; i < fresh.size(); ++i) {
    if (fresh[i] == 0) {
      known.push_back(rows.ids[i]);
    }
  }
  return known;
}

void write_weights(Table& table, std::span<const Id> ids, std::span<const float> weights) {
  if (ids.empty()) {
    return;
  }
  Device& device = table.device();
  table.settle();
  HostRows newcomers;
  for (const IdEntry& entry : Found(device, table.ids(), ids).entries) {
    if (entry.count == IdEntry::kFree) {
      newcomers.ids.push_back(entry.id);
      newcomers.last_seen.push_back(table.now().value_or(0));
    }
  }
  if (!newcomers.ids.empty()) {
    write_rows(table, newcomers.view());
  }
  if (IdMap* waiting = table.waiting(); waiting != nullptr && !newcomers.ids.empty()) {
    const Found counters(device, *waiting, newcomers.ids);
    for_each(device, counters.slots.size(), EraseSlots{waiting->view(), counters.slots.data()});
    waiting->size();
  }
  scatter(device, weights, enter_rows(table, {ids}, false).slots, table.store().arrays().weights);
}

void write_waiting(Table& table, const RowsView& waiting) {
  table.settle();
  table.waiting()->size();
  table.make_room_for_waiting(count_of(waiting.ids));
  const Entered entered(table.device(), *table.waiting(), waiting, true);
}

void expect_rows(Table& table, Index rows) {
  table.settle();
  table.make_room_for_rows(larger<Index>(rows - table.ids().size(), 0));
  table.ids().size();
}

void WeightBlocks::visit(Index block_rows, const Visitor& visitor) {
  Device& device = table_.device();
  table_.settle();
  for (Index first = 0; first < table_.ids().capacity(); first += block_rows) {
    const Index count = smaller(block_rows, table_.ids().capacity() - first);
    for_each(device, count, ListSlots{table_.ids().view(), first, slots_.resize(count)});
    gather_into(device, table_.store().arrays().weights, slots_.data(),
                weights_.resize(count, table_.spec().dim));
    visitor(first, weights_.view(), slots_.data());
  }
}

}  // namespace shoal
