// Calls packed tables from the host.
#pragma once

#include <gtest/gtest.h>

#include "shoal/layers/quantized/table_batch.h"

namespace shoal::testing {

inline std::vector<std::byte> pack_rows(const RowCoding& coding, const std::vector<float>& values) {
  const Index rows = count_of(values) / coding.dim;
  std::vector<std::byte> packed(rows * coding.bytes());
  for (Index row = 0; row < rows; ++row) {
    coding.encode(std::span(values).subspan(row * coding.dim, coding.dim), &packed[row * coding.bytes()]);
  }
  return packed;
}

struct HostCall {
  std::vector<Index> indices;
  std::vector<Index> offsets;
  std::vector<float> weights;
  bool is_wide = true;
};

class DeviceCall {
 public:
  DeviceCall(Device& device, const HostCall& host)
      : indices_(device), offsets_(device), weights_(device, host.weights) {
    call_ = {put(host.indices, host.is_wide, indices_),
             count_of(host.indices),
             put(host.offsets, host.is_wide, offsets_),
             count_of(host.offsets),
             {weights_.data(), host.weights.size()}};
  }

  const TableBatch::Call& call() const { return call_; }
  std::vector<std::vector<std::byte>> contents() const { return {indices_.to_host(), offsets_.to_host()}; }

 private:
  static IndexList put(const std::vector<Index>& wide, bool is_wide, Array<std::byte>& array) {
    const std::vector<std::int32_t> narrow(wide.begin(), wide.end());
    array.assign(is_wide ? std::as_bytes(std::span(wide)) : std::as_bytes(std::span(narrow)));
    return {array.data(), is_wide};
  }

  Array<std::byte> indices_, offsets_;
  Array<float> weights_;
  TableBatch::Call call_;
};

// The output starts as NaN, and is returned as floats. The call's arrays must not change.
inline std::vector<float> look_up(Device& device, TableBatch& tables, const TableBatch::Settings& settings,
                                  const HostCall& host) {
  const DeviceCall call(device, host);
  const auto before = call.contents();
  const Index features = std::max(count_of(settings.feature_tables), count_of(settings.tables));
  const Index rows =
      settings.pooling == Pooling::none ? count_of(host.indices) : (count_of(host.offsets) - 1) / features;
  Array<std::byte> out(device, rows * tables.output_pitch());
  out.fill_bytes(0xff);
  tables.look_up(call.call(), out.data());
  EXPECT_EQ(call.contents(), before);

  const std::vector<std::byte> bytes = out.to_host();
  std::vector<float> values(count_of(bytes) / size_of(settings.output));
  for (Index i = 0; i < count_of(values); ++i) {
    if (settings.output == OutputType::packed) {
      values[i] = RowCoding::read<std::uint8_t>(bytes.data(), i);
    } else if (settings.output == OutputType::fp32) {
      values[i] = RowCoding::read<float>(bytes.data(), i);
    } else {
      const auto half = RowCoding::read<std::uint16_t>(bytes.data(), i);
      values[i] = settings.output == OutputType::fp16 ? from_fp16(half) : from_bf16(half);
    }
  }
  return values;
}

}  // namespace shoal::testing
