#include <algorithm>
#include <bit>
#include <limits>

#include "shoal/framework/error.h"
#include "shoal/framework/launch.h"
#include "shoal/layers/embedding/table.h"

namespace shoal {

struct Table::View {
  IdIndex index;
  std::int32_t* size;
  std::int64_t* counts;
  std::int64_t* last_seen;
  float* weights;
  Optimizer::States states;
  Index dim;
};

namespace {

constexpr Index kIdBytes = sizeof(Id);
constexpr Index kFloatBytes = sizeof(float);
constexpr Index kStepsOfRoom = 4;

struct Rehash {
  IdIndex index;

  SHOAL_HOST_DEVICE void operator()(Index slot) const {
    index.insert(index.ids[slot], static_cast<std::int32_t>(slot));
  }
};

struct Find {
  IdIndex index;
  DistinctIds wanted;
  std::int32_t* slots;

  SHOAL_HOST_DEVICE void operator()(Index i) const {
    slots[i] = wanted.has(i) ? index.find(wanted.ids[i]) : kNone;
  }
};

struct Admit {
  Table::View table;
  DistinctIds wanted;
  const StepFacts* facts;
  std::int32_t* slots;
  std::uint8_t* is_new;

  SHOAL_HOST_DEVICE void operator()(Index i) const {
    is_new[i] = 0;
    if (!wanted.has(i)) {
      slots[i] = kNone;
      return;
    }
    const Id id = wanted.ids[i];
    std::int32_t slot = table.index.find(id);
    if (slot == kNone) {
      is_new[i] = 1;
      slot = atomic_add(table.size, 1);
      table.index.ids[slot] = id;
      table.counts[slot] = 0;
      table.last_seen[slot] = 0;
      release_fence();
      table.index.insert(id, slot);
    }
    if (wanted.occurrences != nullptr && wanted.occurrences[i] > 0) {
      table.counts[slot] += wanted.occurrences[i];
      table.last_seen[slot] = facts->step;
    }
    slots[i] = slot;
  }
};

struct StartRows {
  Table::View table;
  const std::int32_t* slots;
  const std::uint8_t* is_new;
  Initializer initializer;
  RandomKey key;

  SHOAL_HOST_DEVICE void operator()(Index i, Lanes lanes) const {
    if (is_new[i] == 0) {
      return;
    }
    const RandomKey row_key = key.with(table.index.ids[slots[i]]);
    const Index first = slots[i] * table.dim;
    lanes.each(table.dim, [&](Index c) { table.weights[first + c] = initializer(row_key, c); });
    for (float* state : table.states) {
      if (state != nullptr) {
        lanes.each(table.dim, [&](Index c) { state[first + c] = 0; });
      }
    }
  }
};

struct Gather {
  const float* weights;
  const std::int32_t* slots;
  const std::int32_t* live;
  Tensor out;

  SHOAL_HOST_DEVICE void operator()(Index i, Lanes lanes) const {
    if (live != nullptr && i >= *live) {
      return;
    }
    float* to = out.row<float>(i);
    if (slots[i] == kNone) {
      lanes.each(out.cols, [&](Index c) { to[c] = 0; });
      return;
    }
    const float* from = weights + slots[i] * out.cols;
    lanes.each(out.cols, [&](Index c) { to[c] = from[c]; });
  }
};

template <class T>
struct Scatter {
  const T* from;
  const std::int32_t* slots;
  Index width;
  T* to;

  SHOAL_HOST_DEVICE void operator()(Index i, Index c) const {
    to[slots[i] * width + c] = from[i * width + c];
  }
};

template <class T>
void scatter(Device& device, const std::vector<T>& values, const Array<std::int32_t>& slots, Index width,
             T* to) {
  ensure(count_of(values) == slots.size() * width, "{} values do not fill {} rows of {}", values.size(),
         slots.size(), width);
  const Array<T> staged(device, values);
  for_each(device, slots.size(), width, Scatter<T>{staged.data(), slots.data(), width, to});
}

template <class T>
T* as(const std::unique_ptr<Reservation>& memory) {
  return reinterpret_cast<T*>(memory->data());
}

}  // namespace

Table::Table(Device& device, TableSpec spec, RandomKey seed)
    : device_(device),
      spec_(std::move(spec)),
      key_(seed.with("table").with(spec_.name)),
      optimizer_(device, spec_.rule),
      cells_(device),
      size_(device, 1),
      is_new_(device) {
  const Index states = count_of(spec_.rule.state_names());
  const Index row_bytes = 3 * kIdBytes + (1 + states) * spec_.dim * kFloatBytes;
  most_rows_ =
      std::min<Index>(device.total_memory() / row_bytes, std::numeric_limits<std::int32_t>::max() - 1);
  ids_ = device.reserve(most_rows_ * kIdBytes);
  counts_ = device.reserve(most_rows_ * kIdBytes);
  last_seen_ = device.reserve(most_rows_ * kIdBytes);
  weights_ = device.reserve(most_rows_ * spec_.dim * kFloatBytes);
  for (Index state = 0; state < states; ++state) {
    states_.push_back(device.reserve(most_rows_ * spec_.dim * kFloatBytes));
  }
  size_.fill_bytes(0);
  grow(1);
}

Index Table::size() const {
  return size_.to_host().front();
}

IdIndex Table::index() const {
  return {cells_.data(), static_cast<std::uint64_t>(cells_.size() - 1), as<Id>(ids_)};
}

Table::View Table::view() const {
  View view{
      index(), size_.data(), as<std::int64_t>(counts_), as<std::int64_t>(last_seen_), as<float>(weights_),
      {},      spec_.dim};
  for (std::size_t state = 0; state < states_.size(); ++state) {
    view.states[state] = as<float>(states_[state]);
  }
  return view;
}

void Table::expect_new_ids(Index count) {
  make_room(count, kStepsOfRoom);
}

void Table::make_room(Index count, Index steps) {
  if (size_bound_ + count > capacity_) {
    size_bound_ = size();
    try {
      ensure(size_bound_ + count <= most_rows_, "one rank holds at most {} of its rows", most_rows_);
      if (size_bound_ + steps * count > capacity_) {
        grow(std::min(most_rows_, std::max(size_bound_ + steps * count, capacity_ + capacity_ / 16)));
      }
    } catch (const Error& error) {
      fail("table '{}' cannot grow past {} rows on this rank: {}; use more ranks, or a smaller tables.{}.dim",
           spec_.name, size_bound_, error.what(), spec_.name);
    }
  }
  size_bound_ += count;
}

void Table::grow(Index rows) {
  for (Reservation* words : {ids_.get(), counts_.get(), last_seen_.get()}) {
    words->commit(rows * kIdBytes);
  }
  weights_->commit(rows * spec_.dim * kFloatBytes);
  for (const std::unique_ptr<Reservation>& state : states_) {
    state->commit(rows * spec_.dim * kFloatBytes);
  }
  // At most 70% of the cells are used. The old index goes first: the slots hold all that it knew.
  const auto cells = static_cast<Index>(std::bit_ceil(static_cast<std::uint64_t>(rows * 10 / 7 + 1)));
  if (cells > cells_.size()) {
    cells_ = Array<std::uint64_t>(device_);
    cells_.resize(cells);
    cells_.fill_bytes(0);
    for_each(device_, size(), Rehash{index()});
  }
  capacity_ = rows;
}

void Table::find(const DistinctIds& ids, std::int32_t* slots) const {
  for_each(device_, ids.capacity, Find{index(), ids, slots});
}

void Table::admit(const DistinctIds& ids, const StepFacts* facts, std::int32_t* slots) {
  is_new_.resize(ids.capacity);
  for_each(device_, ids.capacity, Admit{view(), ids, facts, slots, is_new_.data()});
  for_rows(device_, ids.capacity, StartRows{view(), slots, is_new_.data(), spec_.initializer, key_});
}

void Table::gather(const std::int32_t* slots, const std::int32_t* live, const Tensor& out) const {
  for_rows(device_, out.rows, Gather{as<float>(weights_), slots, live, out});
}

void Table::update(const RowGradients& rows, const ClipFactor& clip) {
  optimizer_.update_rows(rows, view().weights, view().states, clip);
}

void Table::add_ids(std::span<const Id> ids) {
  Array<Id> staged(device_);
  staged.assign(ids);
  const Array<std::int32_t> slots(device_, staged.size());
  make_room(staged.size(), 1);
  admit({staged.data(), staged.size()}, nullptr, slots.data());
  device_.synchronize();
}

HostRows Table::read_rows(Index first_slot, Index count) const {
  const View table = view();
  HostRows rows{download(device_, table.index.ids + first_slot, count),
                download(device_, table.weights + first_slot * table.dim, count * table.dim),
                {},
                download(device_, table.counts + first_slot, count),
                download(device_, table.last_seen + first_slot, count)};
  for (std::size_t state = 0; state < states_.size(); ++state) {
    rows.state.push_back(download(device_, table.states[state] + first_slot * table.dim, count * table.dim));
  }
  return rows;
}

void Table::write_rows(const HostRows& rows) {
  ensure(rows.state.size() == states_.size(), "table '{}' keeps other optimizer state", spec_.name);
  add_ids(rows.ids);
  const Array<Id> ids(device_, rows.ids);
  const Array<std::int32_t> slots(device_, ids.size());
  find({ids.data(), ids.size()}, slots.data());
  const View table = view();
  scatter(device_, rows.weights, slots, table.dim, table.weights);
  scatter(device_, rows.counts, slots, 1, table.counts);
  scatter(device_, rows.last_seen, slots, 1, table.last_seen);
  for (std::size_t state = 0; state < states_.size(); ++state) {
    scatter(device_, rows.state[state], slots, table.dim, table.states[state]);
  }
}

}  // namespace shoal
