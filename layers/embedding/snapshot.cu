#include <algorithm>

#include "shoal/framework/activity.h"
#include "shoal/framework/error.h"
#include "shoal/framework/host_memory.h"
#include "shoal/framework/launch_parts.h"
#include "shoal/layers/embedding/snapshot.h"

namespace shoal {
namespace {

constexpr Index kLandingBytes = Index{8} << 20;
constexpr Index kSlotsAtATime = Index{1} << 15;

struct Touch {
  const std::int32_t* slots;
  std::uint8_t* touched;
  Index end_slot;

  SHOAL_HOST_DEVICE void operator()(Index i) const {
    if (slots[i] != kNone && slots[i] < end_slot) {
      touched[slots[i]] = 1;
    }
  }
};

// A row lands with its slot.
Index landing_bytes_of(const RowParts& rows) {
  return (rows.width + 1) * Index{sizeof(float)};
}

}  // namespace

Snapshot::Snapshot(Embeddings& embeddings, bool tracks_changes)
    : embeddings_(embeddings),
      device_(embeddings.device()),
      tracks_changes_(tracks_changes),
      shelter_(device_),
      side_(device_) {
  Index landing_bytes = kLandingBytes;
  for (Lookup& lookup : embeddings.all()) {
    parts_.emplace_back(device_, lookup);
    landing_bytes = std::max(landing_bytes, landing_bytes_of(RowParts(lookup.table())));
  }
  if (device_.is_cuda()) {
    landing_ = device_.reserve_on_host(landing_bytes);
    landing_->commit(landing_bytes);
  }
  embeddings.shards().watch_rows([this](std::span<const Admission> steps) { before_step(steps); });
}

Snapshot::~Snapshot() {
  embeddings_.shards().watch_rows(nullptr);
}

Index Snapshot::row_bytes() const {
  Index bytes = 0;
  for (const Part& part : parts_) {
    Table& table = part.lookup.table();
    bytes += table.ids().capacity() * RowStore::row_bytes(table.spec());
  }
  return bytes;
}

Index Snapshot::bytes_of_images() const {
  Index slots = 0;
  for (const Part& part : parts_) {
    Table& table = part.lookup.table();
    if (part.lookup.is_original()) {
      slots += table.ids().capacity() + (table.waiting() != nullptr ? table.waiting()->capacity() : 0);
    }
  }
  return slots * MapImage::kBytesPerSlot;
}

void Snapshot::forget_images() {
  for (Part& part : parts_) {
    part.rows.forget();
    part.waiting.forget();
  }
  has_images_ = knows_changes_ = false;
}

void Snapshot::prepare(Index most_bytes) {
  const Index image_bytes = bytes_of_images();
  for (const Part& part : parts_) {
    if (CountSketch* sketch = part.lookup.table().sketch();
        sketch != nullptr && embeddings_.group().rank() == 0) {
      most_bytes -= sketch->words().bytes();
    }
  }
  // The tables may grow meanwhile, and Linux would grant what it does not have.
  const Index free_bytes =
      device_.is_cuda() ? device_.total_memory() - device_.live_bytes() : free_host_memory();
  const bool has_room = knows_changes_ || 2 * image_bytes < free_bytes;
  has_images_ = has_room && (tracks_changes_ || (most_bytes > 0 && image_bytes <= most_bytes));
  try {
    for (Part& part : parts_) {
      Table& table = part.lookup.table();
      table.settle();
      if (has_images_ && part.lookup.is_original()) {
        part.rows.make_room(table.ids(), tracks_changes_);
        if (table.waiting() != nullptr) {
          part.waiting.make_room(*table.waiting(), false);
        }
      }
    }
  } catch (const Error&) {
    has_images_ = false;
  }
  if (!has_images_) {
    forget_images();
  }
  lets_training_go_on_ = has_images_ && most_bytes > 0;
  shelter_.open(lets_training_go_on_ ? most_bytes - (tracks_changes_ ? 0 : image_bytes) : 0);
}

Snapshot::Census Snapshot::take_map(IdMap& map, MapImage& image, bool changes_only, Walk& walk) const {
  const Index all = map.size();
  if (!has_images_) {
    walk = {map.view().entries, nullptr, map.capacity()};
    return {all, all};
  }
  MapImage::Taken taken = image.take(map, changes_only);
  walk = {image.entries(), image.places(), image.slots()};
  return {all, taken.wanted, std::move(taken.removed)};
}

std::vector<Snapshot::TableCensus> Snapshot::take(bool changes_only) {
  ensure(!changes_only || knows_changes_, "there is no earlier snapshot to compare with");
  std::vector<TableCensus> censuses;
  for (Part& part : parts_) {
    Table& table = part.lookup.table();
    TableCensus& census = censuses.emplace_back();
    if (part.lookup.is_original()) {
      census.rows = take_map(table.ids(), part.rows, changes_only, part.row_walk);
      if (table.waiting() != nullptr) {
        census.waiting = take_map(*table.waiting(), part.waiting, changes_only, part.waiting_walk);
      }
    }
    part.unread_rows = census.rows.wanted;
    part.first_unread_slot = 0;
  }
  device_.synchronize();
  knows_changes_ = tracks_changes_ && has_images_;
  is_cancelled_ = false;
  return censuses;
}

void Snapshot::rest() {
  // On a GPU, getting memory again takes long, but no table must lack what is kept.
  constexpr Index kMostKeptImageBytes = Index{64} << 20;
  if (!device_.is_cuda() || embeddings_.shards().has_caches()) {
    shelter_.release();
  }
  if (!tracks_changes_ && (!device_.is_cuda() || bytes_of_images() > kMostKeptImageBytes)) {
    forget_images();
  }
}

void Snapshot::mark_touched(std::span<const Admission> steps) {
  Parts<Touch> touches;
  for (std::size_t table = 0; table < steps.size(); ++table) {
    const Admission& step = steps[table];
    if (const MapImage& image = parts_[table].rows;
        image.touched() != nullptr && !step.table->spec().frozen) {
      touches.add(step.ids.capacity, {step.slots, image.touched(), image.slots()});
    }
  }
  for_each(device_, touches);
}

void Snapshot::await_reader(const Part& part) {
  const Waiting waiting("the writing of a checkpoint", Waiting::For::disk);
  std::unique_lock lock(mutex_);
  table_read_.wait(lock, [&] { return part.unread_rows == 0; });
}

void Snapshot::before_step(std::span<const Admission> steps) {
  if (knows_changes_) {
    mark_touched(steps);
  }
  while (true) {
    const Part* next_to_end = nullptr;
    std::vector<RowShelter::Threat> threats;
    std::vector<RowShelter::Need> needs;
    for (std::size_t table = 0; table < steps.size(); ++table) {
      const Part& part = parts_[table];
      // The reader moves the slot first, so no more than `unread` rows lie beyond it.
      if (const Index unread = part.unread_rows; unread > 0) {
        next_to_end = next_to_end != nullptr ? next_to_end : &part;
        threats.push_back({&steps[table], &part.rows, part.first_unread_slot});
        needs.push_back({std::min(unread, steps[table].ids.capacity), RowParts(*steps[table].table).width});
      }
    }
    if (next_to_end == nullptr) {
      return;
    }
    if (lets_training_go_on_ && shelter_.make_room(needs)) {
      shelter_.take_in(threats);
      return;
    }
    await_reader(*next_to_end);
  }
}

HostRows Snapshot::next_entries(Walk& walk, Index count, std::vector<std::int32_t>& slots) {
  ensure(!is_cancelled_, "the save was given up");
  Device& side = side_.enter();
  while (count_of(walk.found) < count) {
    ensure(walk.cursor < walk.slots, "a table holds fewer ids than it has counted");
    const Index length = std::min(walk.slots - walk.cursor, kSlotsAtATime);
    const std::vector<IdEntry> entries = download(side, walk.entries + walk.cursor, length);
    const std::vector<std::int32_t> places = walk.places != nullptr
                                                 ? download(side, walk.places + walk.cursor, length)
                                                 : std::vector<std::int32_t>();
    for (Index i = 0; i < length; ++i) {
      if (places.empty() ? entries[i].count != IdEntry::kFree : places[i] != kNone) {
        walk.found.emplace_back(static_cast<std::int32_t>(walk.cursor + i), entries[i]);
      }
    }
    walk.cursor += length;
  }
  HostRows rows;
  for (Index i = 0; i < count; ++i, walk.found.pop_front()) {
    const auto& [slot, entry] = walk.found.front();
    slots.push_back(slot);
    rows.ids.push_back(entry.id);
    rows.counts.push_back(entry.count);
    rows.last_seen.push_back(entry.last_seen);
  }
  return rows;
}

void Snapshot::read_rows(const Part& part, std::span<const std::int32_t> slots, HostRows& rows) {
  Device& side = side_.enter();
  const RowParts from(part.lookup.table());
  rows.state.resize(from.count - 1);
  std::vector<float*> results;
  for (int number = 0; number < from.count; ++number) {
    std::vector<float>& values = number == 0 ? rows.weights : rows.state[number - 1];
    values.resize(slots.size() * from.parts[number].width);
    results.push_back(values.data());
  }
  if (!landing_) {
    shelter_.read(side, from, part.row_walk.places, slots, results);
    return;
  }
  const Index most = std::max<Index>(1, kLandingBytes / landing_bytes_of(from));
  for (Index first = 0; first < count_of(slots); first += most) {
    const Index count = std::min(most, count_of(slots) - first);
    auto* landed_slots = reinterpret_cast<std::int32_t*>(landing_->data());
    std::copy_n(slots.begin() + first, count, landed_slots);
    std::vector<float*> landed{reinterpret_cast<float*>(landed_slots + count)};
    for (int number = 1; number < from.count; ++number) {
      landed.push_back(landed.back() + count * from.parts[number - 1].width);
    }
    shelter_.read(side, from, part.row_walk.places, {landed_slots, static_cast<std::size_t>(count)}, landed);
    side.synchronize();
    for (int number = 0; number < from.count; ++number) {
      const Index width = from.parts[number].width;
      std::copy_n(landed[number], count * width, results[number] + first * width);
    }
  }
}

HostRows Snapshot::next_rows(Index table, Index count) {
  Part& part = parts_[table];
  std::vector<std::int32_t> slots;
  HostRows rows = next_entries(part.row_walk, count, slots);
  read_rows(part, slots, rows);
  if (!slots.empty()) {
    const std::scoped_lock lock(mutex_);
    part.first_unread_slot = slots.back() + 1;
    part.unread_rows -= count;
  }
  table_read_.notify_all();
  return rows;
}

HostRows Snapshot::next_waiting(Index table, Index count) {
  std::vector<std::int32_t> slots;
  return next_entries(parts_[table].waiting_walk, count, slots);
}

void Snapshot::end_reading() {
  const std::scoped_lock lock(mutex_);
  for (Part& part : parts_) {
    part.unread_rows = 0;
  }
  table_read_.notify_all();
}

}  // namespace shoal
