#include "shoal/bench/quantized.h"

#include "shoal/bench/operators.h"
#include "shoal/layers/quantized/table_batch.h"

namespace shoal {
namespace {

// As in scripts/peers/quantized.py.
constexpr Index kRows = Index{1} << 22;
constexpr std::int32_t kDim = 128;
constexpr Index kSamples = 8192;
constexpr Index kBagLength = 20;
constexpr Index kRotation = 4;

class Lookups {
 public:
  Lookups(Device& device, Precision precision)
      : device_(device),
        coding_{kDim, precision},
        count_(device.is_cuda() ? 32 : 4),
        tables_(device, {.tables = std::vector<TableBatch::Table>(count_, {coding_, kRows})}),
        offsets_(device),
        out_(device, kSamples * count_ * kDim) {
    fill_tables();
    std::vector<std::int32_t> offsets(count_ * kSamples + 1);
    for (Index bag = 0; bag < count_of(offsets); ++bag) {
      offsets[bag] = static_cast<std::int32_t>(bag * kBagLength);
    }
    offsets_.assign(offsets);
    std::vector<std::int32_t> indices(offsets.back());
    const Index stride = tables_.table(0).view().stride;
    const Index lead = PackedTable::lead_of(coding_);
    for (Index batch = 0; batch < kRotation; ++batch) {
      for (Index position = 0; position < count_of(indices); ++position) {
        const Index row = RandomKey(2).with(batch).below(position, kRows);
        indices[position] = static_cast<std::int32_t>(row);
        bytes_ += round_up((lead + row * stride) % kBlock + coding_.bytes(), kBlock);
      }
      bytes_ += indices_.emplace_back(device, indices).bytes() + offsets_.bytes() + out_.bytes();
    }
  }

  // Of all batches.
  Work work() const { return {static_cast<double>(bytes_)}; }

  void run() {
    for (const Array<std::int32_t>& indices : indices_) {
      tables_.look_up(
          {IndexList::of(indices.data()), indices.size(), IndexList::of(offsets_.data()), offsets_.size()},
          out_.data());
    }
  }

  // The first samples of the last batch.
  void require_reference_result() {
    constexpr Index kChecked = 64;
    const Array<float> reference(device_, kChecked * count_ * kDim);
    for (Index table = 0; table < count_; ++table) {
      const BagLookup lookup{.table = tables_.table(table).view(),
                             .indices = IndexList::of(indices_.back().data()),
                             .offsets = IndexList::of(offsets_.data() + table * kSamples),
                             .bags = kChecked,
                             .out = reinterpret_cast<std::byte*>(reference.data() + table * kDim),
                             .pitch = count_ * kDim * size_of(OutputType::fp32)};
      look_up_bags(device_, {&lookup, 1}, false);
    }
    const std::vector<float> want = reference.to_host();
    const std::vector<std::uint16_t> got = download(device_, out_.data(), count_of(want));
    for (std::size_t i = 0; i < want.size(); ++i) {
      ensure(std::abs(from_fp16(got[i]) - want[i]) <= 1e-3F * (1 + std::abs(want[i])),
             "the tuned kernel gives {} where the reference gives {}", from_fp16(got[i]), want[i]);
    }
  }

 private:
  static constexpr Index kBlock = 64;

  void fill_tables() {
    constexpr Index kDistinctRows = 4093;
    std::vector<std::byte> packed(kDistinctRows * coding_.bytes());
    std::vector<float> values(kDim);
    for (Index table = 0; table < count_; ++table) {
      for (Index row = 0; row < kDistinctRows; ++row) {
        for (Index column = 0; column < kDim; ++column) {
          values[column] = RandomKey(1).with(table).with(row).uniform(column) - 0.5F;
        }
        coding_.encode(values, &packed[row * coding_.bytes()]);
      }
      tables_.write_rows(table, 0, packed);
      tables_.table(table).repeat_first(kDistinctRows);
    }
  }

  Device& device_;
  RowCoding coding_;
  Index count_;
  TableBatch tables_;
  std::vector<Array<std::int32_t>> indices_;
  Array<std::int32_t> offsets_;
  Array<std::uint16_t> out_;
  Index bytes_ = 0;
};

}  // namespace

BenchmarkResult time_quantized(Context& context, Precision precision) {
  Lookups lookups(context.device(), precision);
  lookups.run();
  lookups.require_reference_result();
  BenchmarkResult result = time_repeats(context.device(), lookups.work(), [&] { lookups.run(); });
  for (double& milliseconds : result.milliseconds) {
    milliseconds /= kRotation;
  }
  result.floor_ms /= kRotation;
  return result;
}

}  // namespace shoal
