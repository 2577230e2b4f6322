#include "shoal/framework/launch_parts.h"
#include "shoal/layers/embedding/row_start.h"

namespace shoal {
namespace {

// A call takes a run of ids. On a GPU each lane looks at one of them, and then all fill the fresh rows
// together.
template <Initializer::Kind kKind>
struct StartRows {
  static constexpr Index kRun = 32;

  RowArrays arrays;
  Placed placed;
  Rows copy;
  float scale;
  RandomKey key;

  SHOAL_HOST_DEVICE void start(std::int32_t slot, std::int32_t position, RandomKey row_key,
                               Lanes lanes) const {
    const Initializer initializer{kKind, scale};
    arrays.weights.with_elements(arrays.weights.at(slot), [&](auto* weights) {
      const auto draw = [&](Index c) {
        std::remove_pointer_t<decltype(weights)> element;
        narrow(initializer(row_key, c), element);
        weights[c] = element;
        return widen(element);
      };
      if (!copy.present()) {
        lanes.each(arrays.weights.width, draw);
        return;
      }
      copy.with_elements(copy.at(position), [&](auto* twins) {
        lanes.each(arrays.weights.width, [&](Index c) { narrow(draw(c), twins[c]); });
      });
    });
    const Index offset = arrays.state_offset(slot);
    if (arrays.first != nullptr) {
      lanes.each(arrays.state_width, [&](Index c) { arrays.first[offset + c] = 0; });
    }
    if (arrays.second != nullptr) {
      lanes.each(arrays.state_width, [&](Index c) { arrays.second[offset + c] = 0; });
    }
  }

  SHOAL_HOST_DEVICE void operator()(Index run, Lanes lanes) const {
    const Index end = smaller((run + 1) * kRun, placed.ids.count());
    for (Index first = run * kRun; first < end; first += Lanes::kCount) {
      const Index i = first + lanes.lane;
      const bool fresh = i < end && placed.fresh[i] != 0;
      const std::int32_t slot = fresh ? placed.places[i] : kNone;
      const std::int32_t position =
          fresh && copy.present() ? first_position_of(placed.ids.first_positions, i) : kNone;
      const RandomKey row_key = fresh ? key.with(placed.ids.ids[i]) : key;
      lanes.each_that(fresh, [&](int lane) {
        start(lanes.read(slot, lane), lanes.read(position, lane), lanes.read(row_key, lane), lanes);
      });
    }
  }
};

template <Initializer::Kind kKind>
void start_kind(Device& device, std::span<const RowStart> tables) {
  Parts<StartRows<kKind>> parts;
  for (const auto& [table, arrays, placed, copy] : tables) {
    if (table->spec().initializer.kind == kKind) {
      parts.add(ceil_div(placed.ids.capacity, StartRows<kKind>::kRun),
                {arrays, placed, copy, table->spec().initializer.scale, table->key()});
    }
  }
  for_rows(device, parts, 8);
}

}  // namespace

void start_rows(Device& device, std::span<const RowStart> tables) {
  start_kind<Initializer::Kind::zeros>(device, tables);
  start_kind<Initializer::Kind::uniform>(device, tables);
  start_kind<Initializer::Kind::normal>(device, tables);
  start_kind<Initializer::Kind::truncated_normal>(device, tables);
}

}  // namespace shoal
