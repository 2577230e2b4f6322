#include "shoal/framework/launch_parts.h"
#include "shoal/layers/quantized/bag_lookup.h"

namespace shoal {
namespace {

struct PlainLookup {
  BagLookup job;

  SHOAL_HOST_DEVICE void copy(Index position, Lanes lanes) const {
    const std::byte* row = job.table.address_of(job.row_at(position, !lanes.leader()));
    lanes.each(job.table.coding.bytes(), [&](Index byte) {
      job.out[position * job.pitch + byte] = row != nullptr ? row[byte] : std::byte{0};
    });
  }

  SHOAL_HOST_DEVICE void pool(Index output_row, Lanes lanes) const {
    const Extent positions = job.positions_of(output_row);
    for (Index column = lanes.lane; column < job.table.coding.dim; column += Lanes::kCount) {
      float sum = 0;
      for (Index position = positions.begin; position < positions.end; ++position) {
        if (const std::byte* row = job.table.address_of(job.row_at(position, column > 0))) {
          sum += job.weight_at(position) * job.table.coding.decode(row, column);
        }
      }
      job.put(output_row, column, sum * job.factor_for(positions));
    }
  }

  SHOAL_HOST_DEVICE void operator()(Index task, Lanes lanes) const {
    const Extent rows = job.rows_of(task);
    for (Index row = rows.begin; row < rows.end; ++row) {
      job.type == OutputType::packed ? copy(row, lanes) : pool(row, lanes);
    }
  }
};

}  // namespace

void look_up_bags(Device& device, std::span<const BagLookup> lookups, bool tuned) {
  Parts<PlainLookup> plain;
  std::vector<BagLookup> fast;
  for (const BagLookup& lookup : lookups) {
    if (tuned && lookup.type != OutputType::packed && (!device.is_cuda() || lookup.table.stride % 4 == 0)) {
      fast.push_back(lookup);
    } else {
      plain.add(lookup.tasks(), {lookup});
    }
  }
  for_rows(device, plain);
#if SHOAL_HAS_CUDA
  if (device.is_cuda()) {
    detail::look_up_bags_cuda(device, fast);
    return;
  }
#endif
  detail::look_up_bags_cpu(device, fast);
}

}  // namespace shoal
