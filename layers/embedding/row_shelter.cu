// The reader takes no lock. It copies a row from the table and only then looks at its place. A step changes
// no row before that place is published, so either the copy is sound or the place is seen.
#include <atomic>
#include <limits>

#include "shoal/framework/error.h"
#include "shoal/framework/launch_parts.h"
#include "shoal/layers/embedding/row_shelter.h"

namespace shoal {
namespace {

constexpr Index kLeastGrowth = Index{32} << 20;

// A place that has been claimed, and not yet filled, is kept below all other values. This goes both ways.
SHOAL_HOST_DEVICE std::int32_t flip(std::int32_t place) {
  return MapImage::kInTable - 1 - place;
}

struct StepPlaces {
  const std::int32_t* slots;
  std::int32_t* places;
  Index first_slot;
  Index end_slot;

  SHOAL_HOST_DEVICE std::int32_t place(Index i) const {
    return slots[i] >= first_slot && slots[i] < end_slot ? places[slots[i]] : kNone;
  }
};

struct Claim {
  StepPlaces step;
  std::int32_t* used;
  std::int32_t units;

  SHOAL_HOST_DEVICE void operator()(Index i) const {
    if (step.place(i) == MapImage::kInTable) {
      atomic_store(step.places + step.slots[i], flip(take_ticket(used, units)));
    }
  }
};

struct Fill {
  StepPlaces step;
  RowParts rows;
  float* shelter;
  Index unit_floats;

  SHOAL_HOST_DEVICE void operator()(Index i, Lanes lanes) const {
    const std::int32_t place = step.place(i);
    if (place >= MapImage::kInTable) {
      return;
    }
    float* to = shelter + flip(place) * unit_floats;
    for (int part = 0; part < rows.count; ++part) {
      const Rows& from = rows.parts[part];
      from.with_elements(from.at(step.slots[i]),
                         [&](auto* row) { lanes.each(from.width, [&](Index c) { to[c] = widen(row[c]); }); });
      to += from.width;
    }
  }
};

struct Publish {
  StepPlaces step;

  SHOAL_HOST_DEVICE void operator()(Index i) const {
    if (const std::int32_t place = step.place(i); place < MapImage::kInTable) {
      atomic_store(step.places + step.slots[i], flip(place));
    }
  }
};

struct ReadTable {
  Rows from;
  const std::int32_t* slots;
  float* to;

  SHOAL_HOST_DEVICE void operator()(Index i, Lanes lanes) const {
    from.with_elements(from.at(slots[i]), [&](auto* row) {
      lanes.each(from.width, [&](Index c) { to[i * from.width + c] = widen(row[c]); });
    });
  }
};

struct ReadShelter {
  const std::int32_t* places;
  const std::int32_t* slots;
  const float* shelter;  // Moved on to the part.
  Index unit_floats;
  Index width;
  float* to;

  // A GPU's nearest cache may hold the line from before the row came.
  SHOAL_HOST_DEVICE static float fresh(const float* value) {
#ifdef __CUDA_ARCH__
    return __ldcv(value);
#else
    return *value;
#endif
  }

  SHOAL_HOST_DEVICE void operator()(Index i, Lanes lanes) const {
    const std::int32_t place = atomic_load(places + slots[i]);
#ifndef __CUDA_ARCH__
    std::atomic_thread_fence(std::memory_order_acquire);
#endif
    if (place >= 0) {
      lanes.each(width, [&](Index c) { to[i * width + c] = fresh(shelter + place * unit_floats + c); });
    }
  }
};

// On a GPU, the end of a kernel does the same.
void order_memory() {
  std::atomic_thread_fence(std::memory_order_seq_cst);
}

}  // namespace

RowParts::RowParts(const Table& table) {
  parts[count++] = table.store().arrays().weights;
  for (std::size_t state = 0; state < table.spec().state_names().size(); ++state) {
    parts[count++] = table.store().state(state);
  }
  for (const Rows& part : std::span(parts, count)) {
    width += part.width;
  }
}

void RowShelter::open(Index most_bytes) {
  constexpr Index kMostPlaces = std::numeric_limits<std::int32_t>::max() / 2;
  constexpr Index kMostBytes = Index{1} << 42;
  most_bytes_ = std::min(most_bytes, kMostBytes);
  if (most_bytes_ > reserved_) {
    release();
  }
  if (!memory_ && most_bytes_ > 0) {
    try {
      // With room for the next save's allowance, which grows with the tables.
      memory_ = device_.reserve_on_host(2 * most_bytes_);
      reserved_ = 2 * most_bytes_;
    } catch (const Error&) {
      most_bytes_ = 0;
    }
  }
  most_bytes_ = std::max(most_bytes_, committed_);
  unit_floats_ = std::max<Index>(1, ceil_div(most_bytes_ / Index{sizeof(float)}, kMostPlaces));
  unit_floats_ = round_up(unit_floats_, unit_floats_ > 1 ? 8 : 1);
  used_.fill_bytes(0);
  used_bound_ = 0;
}

void RowShelter::release() {
  memory_.reset();
  committed_ = reserved_ = 0;
}

bool RowShelter::grow(Index bytes) {
  try {
    memory_->commit(bytes);
  } catch (const Error&) {
    most_bytes_ = committed_;
    return false;
  }
  committed_ = bytes;
  return true;
}

bool RowShelter::make_room(std::span<const Need> needs) {
  const Index unit_bytes = unit_floats_ * Index{sizeof(float)};
  Index units = 0;
  for (const Need& need : needs) {
    units += need.rows * units_of(need.width);
  }
  if ((used_bound_ + units) * unit_bytes > committed_) {
    used_bound_ = used_.to_host().front();
    const Index needed = (used_bound_ + units) * unit_bytes;
    if (needed > most_bytes_) {
      return false;
    }
    // Asking waits for a GPU, so there is room for a few more steps after it.
    const Index spare = std::max(kLeastGrowth, device_.is_cuda() ? 2 * units * unit_bytes : 0);
    if (needed > committed_ && !grow(std::min(most_bytes_, needed + spare))) {
      return false;
    }
  }
  used_bound_ += units;
  return true;
}

void RowShelter::take_in(std::span<const Threat> threats) {
  Parts<Claim> claims;
  Parts<Fill> fills;
  Parts<Publish> publications;
  for (const Threat& threat : threats) {
    const Index count = threat.step->ids.capacity;
    const StepPlaces step{threat.step->slots, threat.image->places(), threat.first_slot,
                          threat.image->slots()};
    const RowParts rows(*threat.step->table);
    claims.add(count, {step, used_.data(), static_cast<std::int32_t>(units_of(rows.width))});
    fills.add(count, {step, rows, floats(), unit_floats_});
    publications.add(count, {step});
  }
  for_each(device_, claims);
  for_rows(device_, fills);
  order_memory();
  for_each(device_, publications);
  order_memory();
}

void RowShelter::read(Device& side, const RowParts& rows, const std::int32_t* places,
                      std::span<const std::int32_t> slots, std::span<float* const> to) const {
  for (int part = 0; part < rows.count; ++part) {
    for_rows(side, count_of(slots), ReadTable{rows.parts[part], slots.data(), to[part]});
  }
  if (places == nullptr || !memory_) {
    return;
  }
  order_memory();
  const float* shelter = floats();
  for (int part = 0; part < rows.count; ++part) {
    const Index width = rows.parts[part].width;
    for_rows(side, count_of(slots),
             ReadShelter{places, slots.data(), shelter, unit_floats_, width, to[part]});
    shelter += width;
  }
}

}  // namespace shoal
