#include "shoal/layers/embedding/table.h"

#include "shoal/framework/error.h"
#include "shoal/framework/host_memory.h"

namespace shoal {
namespace {

Index most_ids(Index memory, Index bytes_each) {
  return std::clamp<Index>(memory / bytes_each, 1, Table::kMostSlots);
}

Index most_rows(const Device& device, const TableSpec& spec) {
  if (spec.cache_rows == 0) {
    return most_ids(device.total_memory(), IdMap::kBytesPerId + RowStore::row_bytes(spec));
  }
  return smaller(most_ids(device.total_memory(), IdMap::kBytesPerId),
                 most_ids(total_host_memory(), RowStore::row_bytes(spec)));
}

std::string ways_to_save_memory(const Device& device, const TableSpec& spec) {
  const bool could_use_host = device.is_cuda() && spec.cache_rows == 0;
  return fmt::format(
      "Use more ranks, or in [tables.{}] keep fewer ids (admit_count, evict_after, max_rows with on_full){} "
      "or "
      "make rows smaller (dim, precision = \"bf16\", optimizer.type = \"rowwise_adagrad\")",
      spec.name, could_use_host ? ", keep the rows in the host's memory (cache_rows)," : "");
}

template <class Part, class... Arguments>
std::unique_ptr<Part> make_part(const TableSpec& spec, std::string_view key, Arguments&&... arguments) {
  try {
    return std::make_unique<Part>(std::forward<Arguments>(arguments)...);
  } catch (const Error& error) {
    const std::string_view cause = error.what();
    fail("table '{0}' does not fit: {1}; lower tables.{0}.{2}", spec.name, cause.substr(0, cause.find(';')),
         key);
  }
}

}  // namespace

Table::Table(Device& device, TableSpec spec, RandomKey seed, TableCounters* counters)
    : device_(device),
      spec_(std::move(spec)),
      key_(seed.with("table").with(spec_.name)),
      counters_(counters),
      ids_(device, most_rows(device, spec_), &counters->rows),
      store_(device, spec_, ids_.most_ids(),
             spec_.cache_rows > 0 ? RowStore::Place::host : RowStore::Place::device) {
  if (spec_.sketch_bytes > 0) {
    sketch_ = make_part<CountSketch>(spec_, "sketch_bytes", device, spec_);
  } else if (spec_.admit_count > 1) {
    keep_counters();
  }
  if (spec_.cache_rows > 0) {
    cache_ = make_part<RowCache>(spec_, "cache_rows", device, spec_, ids_.most_ids(), store_.arrays());
  }
}

void Table::keep_counters() {
  if (!waiting_) {
    waiting_ = std::make_unique<IdMap>(device_, most_ids(device_.total_memory(), IdMap::kBytesPerId),
                                       &counters_->waiting);
  }
}

void Table::settle() {
  device_.join(Stream::routing);
  device_.join(Stream::census);
  if (cache_) {
    cache_->write_back();
  }
}

void Table::make_room_for_rows(Index count) {
  const Index rows = ids_.size_bound();
  try {
    const Index capacity = ids_.capacity_for(count);
    store_.grow(capacity);
    if (cache_) {
      cache_->grow(capacity);
    }
    ids_.make_room(count);
  } catch (const Error& error) {
    fail("table '{}' has {} rows ({}) on this rank, and cannot make room for {} more: {}. {}", spec_.name,
         rows, describe_bytes(rows * (RowStore::row_bytes(spec_) + IdMap::kBytesPerId)), count, error.what(),
         ways_to_save_memory(device_, spec_));
  }
}

void Table::make_room_for_waiting(Index count) {
  const Index ids = waiting_->size_bound();
  try {
    waiting_->make_room(count);
  } catch (const Error& error) {
    fail(
        "table '{}' counts {} waiting ids ({}) on this rank, and cannot make room for {} more: {}. Use more "
        "ranks, or in [tables.{}] let idle ids go (evict_after) or count in fixed memory (sketch_bytes)",
        spec_.name, ids, describe_bytes(ids * IdMap::kBytesPerId), count, error.what(), spec_.name);
  }
}

}  // namespace shoal
