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
    return slots[i] >= first_slot && slots[i] < end_slot ? atomic_load(places + slots[i]) : kNone;
  }
};

// Few of a step's rows need it, so a call takes a run of them.
struct PutAside {
  static constexpr Index kRun = 32;

  StepPlaces step;
  Index count;
  RowParts rows;
  float* shelter;
  Index unit_floats;
  std::int32_t* used;
  std::int32_t units;

  SHOAL_HOST_DEVICE void copy(Index i, std::int32_t place, Lanes lanes) const {
    float* to = shelter + place * unit_floats;
    for (int part = 0; part < rows.count; ++part) {
      const Rows& from = rows.parts[part];
      from.with_elements(from.at(step.slots[i]),
                         [&](auto* row) { lanes.each(from.width, [&](Index c) { to[c] = widen(row[c]); }); });
      to += from.width;
    }
  }

  SHOAL_HOST_DEVICE void operator()(Index run, Lanes lanes) const {
    const Index end = smaller((run + 1) * kRun, count);
    float claimed = 0;
    for (Index i = run * kRun + lanes.lane; i < end; i += Lanes::kCount) {
      if (step.place(i) == MapImage::kInTable) {
        atomic_store(step.places + step.slots[i], flip(take_ticket(used, units)));
        claimed = 1;
      }
    }
#ifdef __CUDA_ARCH__
    __syncwarp();
#endif
    if (lanes.sum(Lanes::kCount, [&](Index) { return claimed; }) == 0) {
      return;
    }
    for (Index i = run * kRun; i < end; ++i) {
      if (const std::int32_t place = step.place(i); place < MapImage::kInTable) {
        copy(i, flip(place), lanes);
      }
    }
  }
};

// The host counts what steps might take. This tells it, with no wait, how much of that they have not.
struct ReportUnused {
  const std::int32_t* used;
  Index promised;
  std::int64_t* unused;

  SHOAL_HOST_DEVICE void operator()(Index /*i*/) const { atomic_store(unused, promised - *used); }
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
      report_ = device_.reserve_on_host(sizeof(std::int64_t));
      report_->commit(sizeof(std::int64_t));
      // With room for the next save's allowance, which grows with the tables.
      memory_ = device_.reserve_on_host(2 * most_bytes_);
      reserved_ = 2 * most_bytes_;
    } catch (const Error&) {
      release();
    }
  }
  if (!memory_) {
    return;
  }
  most_bytes_ = std::max(most_bytes_, committed_);
  unit_floats_ = std::max<Index>(1, ceil_div(most_bytes_ / Index{sizeof(float)}, kMostPlaces));
  unit_floats_ = round_up(unit_floats_, unit_floats_ > 1 ? 8 : 1);
  used_.fill_bytes(0);
  device_.synchronize();
  promised_ = 0;
  *unused() = 0;
}

void RowShelter::release() {
  memory_.reset();
  report_.reset();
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
  if (!memory_) {
    return false;
  }
  const Index unit_bytes = unit_floats_ * Index{sizeof(float)};
  Index units = 0;
  for (const Need& need : needs) {
    units += need.rows * units_of(need.width);
  }
  const auto needed = [&] {
    return (promised_ - atomic_load(unused()) + units) * unit_bytes;
  };
  if (needed() > most_bytes_) {
    device_.synchronize();
  }
  const Index bytes = needed();
  if (bytes > most_bytes_ || (bytes > committed_ && !grow(std::min(most_bytes_, bytes + kLeastGrowth)))) {
    return false;
  }
  promised_ += units;
  return true;
}

void RowShelter::take_in(std::span<const Threat> threats) {
  Parts<PutAside> copies;
  Parts<Publish> publications;
  for (const Threat& threat : threats) {
    const Index count = threat.step->ids.capacity;
    const StepPlaces step{threat.step->slots, threat.image->places(), threat.first_slot,
                          threat.image->slots()};
    const RowParts rows(*threat.step->table);
    const auto units = static_cast<std::int32_t>(units_of(rows.width));
    copies.add(ceil_div(count, PutAside::kRun),
               {step, count, rows, floats(), unit_floats_, used_.data(), units});
    publications.add(count, {step});
  }
  for_rows(device_, copies);
  order_memory();
  for_each(device_, publications);
  for_each(device_, 1, ReportUnused{used_.data(), promised_, unused()});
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
