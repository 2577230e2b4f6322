#include "shoal/bench/id_stream.h"
#include "shoal/framework/launch.h"

namespace shoal {
namespace {

constexpr double kZipfExponent = 1.05;

struct Draw {
  const double* cumulative;
  Index known;
  std::int32_t* draws;

  SHOAL_HOST_DEVICE void operator()(Index i) const {
    const RandomKey key(0);
    const double target = static_cast<double>(key.bits64(i) >> 11U) * 0x1p-53 * cumulative[known - 1];
    Index low = 0;
    for (Index high = known - 1; low < high;) {
      const Index middle = (low + high) / 2;
      if (cumulative[middle] <= target) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    // Hot ids are no neighbours in the table. The factor is a prime above any table's size.
    draws[i] = static_cast<std::int32_t>(low * 2'147'483'647 % known);
  }
};

struct WriteIds {
  IdStream::Shape shape;
  const std::int32_t* draws;
  Index step, first, count;
  Id* ids;

  SHOAL_HOST_DEVICE void operator()(Index table, Index i) const {
    const Index position = first + i;
    const auto tenth = static_cast<int>(static_cast<std::uint32_t>(position) % 10);
    Index number = tenth < shape.hot_tenths ? 0 : draws[table * shape.batch_size + position];
    if (tenth >= 10 - shape.new_tenths) {
      number = shape.known_ids + step * shape.batch_size + position;
    }
    if (shape.is_uniform) {
      number = RandomKey(static_cast<std::uint64_t>(table)).with(step).below(position, shape.known_ids);
    }
    ids[table * count + i] = scattered_id(table, number);
  }
};

struct FillGradients {
  Tensor gradients;
  Index table, first;

  SHOAL_HOST_DEVICE void operator()(Index r, Index c) const {
    gradients.set(r, c, made_up_gradient(table, first + r, c));
  }
};

}  // namespace

std::vector<Id> scattered_ids(Index table, Index first, Index count) {
  std::vector<Id> ids(count);
  for (Index i = 0; i < count; ++i) {
    ids[i] = scattered_id(table, first + i);
  }
  return ids;
}

void fill_with_gradients(Device& device, const Tensor& gradients, Index table, Index first_position) {
  for_each(device, gradients.rows, gradients.cols, FillGradients{gradients, table, first_position});
}

IdStream::IdStream(Device& device, const Shape& shape)
    : device_(device), shape_(shape), draws_(device, shape.batches * shape.tables * shape.batch_size) {
  std::vector<double> cumulative(shape.known_ids);
  double total = 0;
  for (Index rank = 0; rank < shape.known_ids; ++rank) {
    total += std::pow(static_cast<double>(rank + 1), -kZipfExponent);
    cumulative[rank] = total;
  }
  const Array<double> staged(device, cumulative);
  for_each(device, draws_.size(), Draw{staged.data(), shape.known_ids, draws_.data()});
  device.synchronize();
}

void IdStream::write(Index step, Index first, Index count, Id* ids) const {
  const std::int32_t* draws = draws_.data() + step % shape_.batches * shape_.tables * shape_.batch_size;
  for_each(device_, shape_.tables, count, WriteIds{shape_, draws, step, first, count, ids});
}

}  // namespace shoal
