#include "shoal/framework/launch.h"
#include "shoal/framework/micro_batch.h"

namespace shoal {
namespace {

struct StartFromZero {
  const std::int32_t* from;
  std::int32_t* to;

  SHOAL_HOST_DEVICE void operator()(Index i) const { to[i] = from[i] - from[0]; }
};

template <class T>
void skip(const T*& values, Index count) {
  values = values != nullptr ? values + count : nullptr;
}

}  // namespace

Batch cut_micro_batch(Device& device, const Batch& whole, const BatchSchema& schema, const BatchSlice& slice,
                      std::int32_t* offsets) {
  for_each(device, slice.samples.size() + 1,
           StartFromZero{whole.jagged.offsets + slice.samples.begin, offsets});
  const Index first = slice.tokens.begin;
  Batch part = whole;
  part.slices = {slice};
  part.jagged = {slice.samples.size(),      slice.tokens.size(), whole.jagged.longest, offsets,
                 whole.jagged.tags + first, whole.jagged.targets};
  skip(part.jagged.targets, slice.samples.begin);
  for (std::size_t field = 0; field < whole.fields.size(); ++field) {
    skip(part.fields[field], first);
    skip(part.numbers[field], first * schema.fields[field].width);
    skip(part.bags[field].offsets, first);
  }
  return part;
}

}  // namespace shoal
