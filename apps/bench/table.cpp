#include <cmath>

#include "shoal/bench/embedding.h"
#include "shoal/bench/id_stream.h"
#include "shoal/layers/embedding/row_gather.h"
#include "shoal/layers/embedding/shards.h"
#include "shoal/layers/embedding/table_contents.h"

namespace shoal {
namespace {

constexpr Index kDim = 128;
constexpr Index kBatches = 8;
constexpr int kRepeats = 31;
constexpr std::int64_t kForever = std::int64_t{1} << 40;

// Each rank has a table of its own.
class LargeTable {
 public:
  explicit LargeTable(Device& device)
      : device_(device),
        batch_size_(Index{1} << (device.is_cuda() ? 20 : 15)),
        rows_(32 * batch_size_),
        alone_(make_solo_communicator(), device),
        shards_(device, alone_, RandomKey(1)),
        table_(shards_.add({"large", kDim, Initializer::uniform(0.02)})),
        ids_(device),
        ones_(device, std::vector<std::int32_t>(batch_size_, 1)),
        out_(device) {
    add_ids(table_, scattered_ids(0, 0, rows_));
    table_.ids().stamp_all(kForever);
    out_.resize(batch_size_, kDim);
  }

  // Distinct ids from all over the table, or from beyond it.
  void choose_ids(bool present) {
    std::vector<Id> ids(kBatches * batch_size_);
    for (Index i = 0; i < count_of(ids); ++i) {
      ids[i] = scattered_id(0, present ? i * 2'147'483'647 % rows_ : rows_ + i);
    }
    ids_.assign(ids);
  }

  void find(Index batch) {
    const DistinctIds ids = ids_of(batch);
    shards_.find({&ids, 1});
    copy_out(nullptr);
  }

  void insert(Index batch) {
    const DistinctIds ids = ids_of(batch);
    shards_.admit({&ids, 1}, {});
    const RowStart start{&table_, table_.working_rows(), shards_.placed(0), Rows::of(out_.view())};
    start_rows(device_, {&start, 1});
    copy_out(start.placed.fresh);
    device_.join(Stream::census);
  }

  void drop_inserted() {
    table_.settle();
    ensure(table_.ids().size() == rows_ + batch_size_, "not every new id was inserted");
    table_.ids().erase_idle(kForever, nullptr);
    table_.ids().size();
  }

  // A row that was never trained has its first values.
  void check_output(Index batch) const {
    const std::vector<Id> ids = download(device_, ids_of(batch).ids, batch_size_);
    for (Index r = 0; r < batch_size_; r += 997) {
      const std::vector<float> row = read_tensor(device_, out_.view().slice(r, 1));
      for (Index c = 0; c < kDim; ++c) {
        const float error = std::abs(row[c] - table_.spec().initializer(table_.key().with(ids[r]), c));
        ensure(error < 1e-7, "a row differs from the reference by {:.2g}", error);
      }
    }
  }

  // A row is read or written in the table, and written out.
  void finish(BenchmarkResult& result) const {
    result.peak_bytes = device_.peak_bytes();
    result.floor_ms = floor_ms(device_, DType::f32, {2 * static_cast<double>(out_.view().bytes()), 0});
  }

 private:
  DistinctIds ids_of(Index batch) const {
    return {ids_.data() + batch % kBatches * batch_size_, batch_size_, nullptr, ones_.data()};
  }

  void copy_out(const std::uint8_t* copied) {
    RowGather gather{table_.working_rows().weights, Rows::of(out_.view()), batch_size_, nullptr,
                     shards_.placed(0).places};
    gather.copied = copied;
    gather_rows(device_, {&gather, 1});
  }

  Device& device_;
  Index batch_size_;
  Index rows_;
  Group alone_;
  Shards shards_;
  Table& table_;
  Array<Id> ids_;
  Array<std::int32_t> ones_;
  TensorBuffer out_;
};

}  // namespace

BenchmarkResult time_table_find(Context& context) {
  LargeTable table(context.device());
  table.choose_ids(true);
  table.find(0);
  table.check_output(0);
  BenchmarkResult result;
  const auto find_all = [&] {
    for (Index batch = 0; batch < kBatches; ++batch) {
      table.find(batch);
    }
  };
  for (int repeat = 0; repeat < kRepeats; ++repeat) {
    result.milliseconds.push_back(time_ms(context.device(), find_all) / kBatches);
  }
  table.finish(result);
  return result;
}

// Between the timings the new rows are evicted, so the table keeps its size and reuses their slots.
BenchmarkResult time_table_insert(Context& context) {
  LargeTable table(context.device());
  table.choose_ids(false);
  table.insert(0);
  BenchmarkResult result;
  for (int repeat = 1; repeat <= kRepeats; ++repeat) {
    table.drop_inserted();
    result.milliseconds.push_back(time_ms(context.device(), [&] { table.insert(repeat); }));
  }
  table.check_output(kRepeats);
  table.finish(result);
  return result;
}

}  // namespace shoal
