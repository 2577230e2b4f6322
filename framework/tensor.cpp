#include "shoal/framework/tensor.h"

#include "shoal/framework/array.h"
#include "shoal/framework/error.h"

namespace shoal {
namespace {

std::vector<std::byte> download_span(Device& device, const Tensor& tensor) {
  const Index elements = tensor.rows == 0 ? 0 : (tensor.rows - 1) * tensor.stride + tensor.cols;
  return download(device, static_cast<const std::byte*>(tensor.data), elements * size_of(tensor.type));
}

}  // namespace

std::vector<float> read_tensor(Device& device, const Tensor& tensor) {
  std::vector<std::byte> bytes = download_span(device, tensor);
  Tensor host = tensor;
  host.data = bytes.data();
  std::vector<float> values;
  values.reserve(tensor.rows * tensor.cols);
  for (Index r = 0; r < host.rows; ++r) {
    for (Index c = 0; c < host.cols; ++c) {
      values.push_back(host.type == DType::bf16 ? from_bf16(host.row<std::uint16_t>(r)[c]) : host(r, c));
    }
  }
  return values;
}

void write_tensor(Device& device, const Tensor& tensor, const std::vector<float>& values) {
  ensure(count_of(values) == tensor.rows * tensor.cols, "{} values do not fill a tensor of {} x {}",
         values.size(), tensor.rows, tensor.cols);
  // The gaps between rows may belong to another view.
  std::vector<std::byte> bytes = download_span(device, tensor);
  Tensor host = tensor;
  host.data = bytes.data();
  for (Index r = 0; r < host.rows; ++r) {
    for (Index c = 0; c < host.cols; ++c) {
      const float value = values[r * host.cols + c];
      if (host.type == DType::bf16) {
        host.row<std::uint16_t>(r)[c] = to_bf16(value);
      } else {
        host.set(r, c, value);
      }
    }
  }
  upload<std::byte>(device, static_cast<std::byte*>(tensor.data), bytes);
}

}  // namespace shoal
