#include "shoal/engine/serving/packed_items.h"
#include "shoal/framework/launch.h"
#include "shoal/framework/segments.h"

namespace shoal {
namespace {

static_assert(kNone == kNoRow);

struct FindRows {
  PackedView table;
  Extent share;
  const Id* ids;
  std::int32_t* slots;

  SHOAL_HOST_DEVICE void operator()(Index i) const {
    const Index row = table.row_of(ids[i]);
    slots[i] = row >= share.begin && row < share.end ? static_cast<std::int32_t>(row) : kNone;
  }
};

class PackedItems final : public RankedRows {
 public:
  PackedItems(Device& device, const ServedTable& table, Extent share)
      : device_(device), table_(table), share_(share), block_(device), live_(device) {}

  Index dim() const override { return table_.dim(); }

  void find(const Id* ids, Index count, std::int32_t* slots) override {
    for_each(device_, count, FindRows{table_.packed.view(), share_, ids, slots});
  }

  void gather(const std::int32_t* slots, const Tensor& rows) override {
    table_.decode(device_, slots, 0, rows);
  }

  void visit(Index block_rows, const Visitor& visitor) override {
    live_.resize(smaller(block_rows, share_.size()));
    live_.fill_bytes(0);
    for (Index first = share_.begin; first < share_.end; first += block_rows) {
      table_.decode(device_, nullptr, first, block_.resize(smaller(block_rows, share_.end - first), dim()));
      visitor(first, block_.view(), live_.data());
    }
  }

 private:
  Device& device_;
  const ServedTable& table_;
  Extent share_;
  TensorBuffer block_;
  Array<std::int32_t> live_;
};

}  // namespace

std::unique_ptr<RankedRows> ranked_rows_of(Device& device, const ServedTable& table, Extent share) {
  return std::make_unique<PackedItems>(device, table, share);
}

}  // namespace shoal
