#include "shoal/layers/quantized/packed_table.h"

#include <algorithm>

#include "shoal/framework/error.h"

namespace shoal {

PackedTable::PackedTable(Device& device, RowCoding coding, Index rows, Index alignment, Home home)
    : device_(device), on_device_(device), remap_(device) {
  require(coding.dim >= 1 && coding.dim <= kMostDim && coding.fills_whole_bytes(),
          "a row of {} cannot have the width {}", name_of(coding.precision), coding.dim);
  const Fp8 fp8 = coding.fp8;
  require(fp8.exponent_bits >= 1 && fp8.exponent_bits <= Fp8::kMostExponentBits && fp8.bias >= 1 &&
              fp8.bias <= Fp8::kMostBias,
          "fp8 cannot have {} bits of exponent with the bias {}", fp8.exponent_bits, fp8.bias);
  const Index stride = round_up(coding.bytes(), alignment);
  // A repair reads row 0, whether there is one or not.
  const Index bytes = std::max<Index>(rows, 1) * stride + lead_of(coding) + kOverread;
  if (home == Home::host) {
    on_host_ = device.reserve_on_host(bytes);
    on_host_->commit(bytes);
    data_ = on_host_->data();
    std::fill_n(data_, bytes, std::byte{0});
  } else {
    data_ = on_device_.resize(bytes);
    on_device_.fill_bytes(0);
  }
  data_ += lead_of(coding);
  view_ = {.data = data_, .rows = rows, .stride = stride, .coding = coding};
}

void PackedTable::write(Index first_row, std::span<const std::byte> packed) {
  const Index bytes = view_.coding.bytes();
  const Index rows = count_of(packed) / bytes;
  ensure(first_row >= 0 && first_row + rows <= view_.rows && rows * bytes == count_of(packed),
         "{} bytes from row {} are not rows of this table", packed.size(), first_row);
  std::vector<std::byte> spread(bytes < view_.stride ? rows * view_.stride : 0);
  for (Index row = 0; row < rows && !spread.empty(); ++row) {
    std::copy_n(&packed[row * bytes], bytes, &spread[row * view_.stride]);
  }
  upload(device_, data_ + first_row * view_.stride, spread.empty() ? packed : spread);
}

void PackedTable::repeat_first(Index period) {
  for (Index done = period; done < view_.rows; done *= 2) {
    device_.copy(data_ + done * view_.stride, data_, std::min(done, view_.rows - done) * view_.stride);
  }
}

void PackedTable::set_remap(Remap remap, Index original_rows) {
  remap_ = std::move(remap);
  view_.remap = remap_.view();
  view_.original_rows = original_rows;
}

}  // namespace shoal
