#include "shoal/framework/error.h"
#include "shoal/framework/launch_parts.h"
#include "shoal/layers/embedding/row_limit.h"

namespace shoal {

// The candidates up to `last_victim` go, if that is given, and the others are the new pool.
struct RowLimit::Sifting {
  Candidates from;
  Index most_left;
  std::optional<EvictionKey> last_victim;
};

namespace {

struct ToggleUse {
  IdEntry* entries;
  const std::int32_t* slots;

  SHOAL_HOST_DEVICE void operator()(Index i) const {
    if (slots[i] != kNone) {
      entries[slots[i]].count ^= Candidates::kInUse;
    }
  }
};

// Copies a pool, and appends the fresh rows that belong in it.
struct Extend {
  Candidates pool;
  Admission step;
  std::int32_t* ticket;
  std::int32_t* list;

  SHOAL_HOST_DEVICE void operator()(Index i) const {
    if (i < pool.length) {
      list[i] = pool.slots[i];
    }
    if (i < step.ids.capacity && step.fresh[i] != 0 && pool.includes(pool.entries[step.slots[i]])) {
      list[pool.length + take_ticket(ticket)] = step.slots[i];
    }
  }
};

struct Sift {
  Candidates candidates;
  bool evicts;
  EvictionKey last_victim;
  IdMapView map;
  std::int64_t* evicted;
  std::int32_t* ticket;
  std::int32_t* list;

  SHOAL_HOST_DEVICE void operator()(Index i) const {
    const std::int32_t slot = candidates.slot(i);
    const IdEntry entry = candidates.entries[slot];
    if (evicts && candidates.may_go(entry) && candidates.key(entry).is_at_most(last_victim)) {
      map.erase(slot);
      count_in(evicted);
    } else if (candidates.includes(entry)) {
      list[take_ticket(ticket)] = slot;
    }
  }
};

Candidates all_rows(const Overflow& overflow, const EvictionKey& bound = {}) {
  Table& table = *overflow.step.table;
  return {table.ids().view().entries, table.spec().on_full == TableSpec::OnFull::lfu, nullptr,
          table.ids().capacity(), bound};
}

Candidates pooled(const Overflow& table) {
  Candidates candidates = all_rows(table, table.pool->bound.value_or(EvictionKey{}));
  candidates.slots = table.pool->slots.data();
  candidates.length = table.pool->bound ? table.pool->size : 0;
  return candidates;
}

std::vector<Search*> addresses_of(std::vector<Search>& searches) {
  std::vector<Search*> addresses;
  addresses.reserve(searches.size());
  for (Search& search : searches) {
    addresses.push_back(&search);
  }
  return addresses;
}

}  // namespace

RowLimit::RowLimit(Device& device, Communicator& owners)
    : device_(device), is_first_(owners.rank() == 0), selector_(device, owners), tickets_(device) {}

// Of a replicated table's copies, only the first is counted.
Search RowLimit::search_of(const Overflow& table, const Candidates& candidates) const {
  Search search{candidates};
  if (!is_first_ && table.step.table->spec().sharding == Sharding::replicated) {
    search.candidates.length = 0;
  }
  search.wanted = table.count;
  return search;
}

void RowLimit::toggle_use(std::span<const Overflow> tables) {
  Parts<ToggleUse> parts;
  for (const Overflow& table : tables) {
    parts.add(table.step.ids.capacity, {table.step.table->ids().view().entries, table.step.slots});
  }
  for_each(device_, parts);
}

void RowLimit::take_new_pools(std::span<const Overflow> tables) {
  const std::vector<std::int32_t> added = tickets_.to_host();
  for (std::size_t i = 0; i < tables.size(); ++i) {
    std::swap(tables[i].pool->slots, tables[i].pool->spare);
    tables[i].pool->size += added[i];
  }
}

void RowLimit::extend_pools(std::span<const Overflow> tables) {
  std::int32_t* ticket = tickets_.resize(count_of(tables));
  tickets_.fill_bytes(0);
  Parts<Extend> parts;
  for (const Overflow& table : tables) {
    EvictionPool& pool = *table.pool;
    if (pool.bound) {
      parts.add(larger(pool.size, table.step.ids.capacity),
                {pooled(table), table.step, ticket, pool.spare.resize(pool.size + table.step.ids.capacity)});
    }
    ++ticket;
  }
  for_each(device_, parts);
  take_new_pools(tables);
}

void RowLimit::sift(std::span<const Overflow> tables, std::span<const Sifting> siftings) {
  tickets_.resize(count_of(tables));
  tickets_.fill_bytes(0);
  Parts<Sift> parts;
  for (std::size_t i = 0; i < tables.size(); ++i) {
    const auto& [from, most_left, last_victim] = siftings[i];
    Table& table = *tables[i].step.table;
    parts.add(from.length, {from, last_victim.has_value(), last_victim.value_or(EvictionKey{}),
                            table.ids().view(), &table.counters()->events.evicted, tickets_.data() + i,
                            tables[i].pool->spare.resize(most_left)});
    tables[i].pool->size = 0;
  }
  for_each(device_, parts);
  take_new_pools(tables);
}

void RowLimit::refill_pools(std::span<const Overflow> tables, Index step) {
  std::vector<Search> searches;
  for (const Overflow& table : tables) {
    searches.push_back(search_of(table, all_rows(table)));
  }
  selector_.survey(addresses_of(searches));
  std::vector<Sifting> siftings;
  for (std::size_t i = 0; i < tables.size(); ++i) {
    Search& search = searches[i];
    const TableSpec& spec = tables[i].step.table->spec();
    ensure(search.count >= search.wanted,
           "table '{0}' is full: step {1} alone uses more rows than max_rows, which is {2}. Raise "
           "tables.{0}.max_rows or admit_count, or lower train.batch_size",
           spec.name, step, spec.max_rows.value_or(0));
    // This size makes the scans of the table and those of the pool cost about the same.
    const double balanced = std::sqrt(static_cast<double>(search.count) * static_cast<double>(search.wanted));
    search.wanted = smaller(search.count, larger(static_cast<Index>(balanced), 2 * search.wanted));
    const Candidates all = all_rows(tables[i]);
    siftings.push_back({all, smaller(search.wanted + tables[i].step.ids.capacity, all.length)});
  }
  selector_.narrow(addresses_of(searches));
  for (std::size_t i = 0; i < tables.size(); ++i) {
    siftings[i].from.bound = searches[i].result();
    tables[i].pool->bound = searches[i].result();
  }
  sift(tables, siftings);
}

std::vector<Search> RowLimit::survey_pools(std::span<const Overflow> tables) {
  std::vector<Search> searches;
  for (const Overflow& table : tables) {
    searches.push_back(search_of(table, pooled(table)));
  }
  selector_.survey(addresses_of(searches));
  return searches;
}

void RowLimit::evict(std::span<const Overflow> tables, Index step) {
  toggle_use(tables);
  extend_pools(tables);
  std::vector<Search> searches = survey_pools(tables);
  std::vector<Overflow> spent;
  for (std::size_t i = 0; i < tables.size(); ++i) {
    if (searches[i].count < tables[i].count) {
      spent.push_back(tables[i]);
    }
  }
  if (!spent.empty()) {
    refill_pools(spent, step);
    searches = survey_pools(tables);
  }
  selector_.narrow(addresses_of(searches));
  std::vector<Sifting> siftings;
  for (std::size_t i = 0; i < tables.size(); ++i) {
    siftings.push_back({pooled(tables[i]), tables[i].pool->size, searches[i].result()});
  }
  sift(tables, siftings);
  toggle_use(tables);
}

}  // namespace shoal
