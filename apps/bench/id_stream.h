// Made-up batches of ids for the table benchmarks.
#pragma once

#include "shoal/framework/array.h"
#include "shoal/framework/random.h"
#include "shoal/framework/tensor.h"

namespace shoal {

// The id that has this number in a table. Different numbers give different ids, scattered over 64 bits.
SHOAL_HOST_DEVICE Id scattered_id(Index table, Index number) {
  return static_cast<Id>(mix64(static_cast<std::uint64_t>(table << 48U | number)));
}

// Those of numbers [first, first + count).
std::vector<Id> scattered_ids(Index table, Index first, Index count);

// Small gradients, as a function of the place in the global batch.
SHOAL_HOST_DEVICE float made_up_gradient(Index table, Index position, Index column) {
  return 0.02F * (RandomKey(static_cast<std::uint64_t>(table)).with(position).uniform(column) - 0.5F);
}
void fill_with_gradients(Device& device, const Tensor& gradients, Index table, Index first_position);

// Draws by Zipf's law, with exponent 1.05, from each table's known ids. They are drawn beforehand, so that a
// step only copies them, as it does an uploaded batch.
class IdStream {
 public:
  struct Shape {
    Index tables = 0;
    Index known_ids = 0;
    Index batch_size = 0;     // Ids for each table, over all ranks.
    Index batches = 0;        // In rotation.
    int hot_tenths = 0;       // Of a batch, that one id takes.
    int new_tenths = 0;       // That are ids never seen before or after.
    bool is_uniform = false;  // In place of all that: each known id is as likely, and no batch comes twice.
  };

  IdStream(Device& device, const Shape& shape);

  // ids[table * count + i] = the id at position first + i.
  void write(Index step, Index first, Index count, Id* ids) const;

 private:
  Device& device_;
  Shape shape_;
  Array<std::int32_t> draws_;
};

}  // namespace shoal
