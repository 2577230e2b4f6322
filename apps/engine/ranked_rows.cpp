#include "shoal/engine/ranked_rows.h"

#include "shoal/layers/embedding/admission.h"
#include "shoal/layers/embedding/lookup.h"
#include "shoal/layers/embedding/row_gather.h"
#include "shoal/layers/embedding/table_contents.h"

namespace shoal {
namespace {

// A copy of a replicated table has no share.
class ShardRows final : public RankedRows {
 public:
  explicit ShardRows(const Lookup& items) : items_(items), table_(items.table()), weights_(table_) {}

  Index dim() const override { return table_.spec().dim; }

  void find(const Id* ids, Index count, std::int32_t* slots) override {
    table_.settle();
    const Admission asked{&table_, {ids, count}, slots};
    find_rows(table_.device(), {&asked, 1});
    if (!items_.is_original()) {
      table_.device().fill(slots, 0xff, count * Index{sizeof(*slots)});
    }
  }

  void gather(const std::int32_t* slots, const Tensor& rows) override {
    const RowGather gather{table_.store().arrays().weights, Rows::of(rows), rows.rows, slots};
    gather_rows(table_.device(), {&gather, 1});
  }

  void visit(Index block_rows, const Visitor& visitor) override {
    if (items_.is_original()) {
      weights_.visit(block_rows, visitor);
    }
  }

 private:
  const Lookup& items_;
  Table& table_;
  WeightBlocks weights_;
};

}  // namespace

std::unique_ptr<RankedRows> ranked_rows_of(const Lookup& items) {
  return std::make_unique<ShardRows>(items);
}

}  // namespace shoal
