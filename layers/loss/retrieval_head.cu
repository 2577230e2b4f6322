#include "shoal/layers/dense/row_norms.h"
#include "shoal/layers/loss/retrieval_head.h"

namespace shoal {
namespace {

// An event counts once. Every target but a sequence's last is also a token, which an embedding layer of the
// same table has counted.
struct AskForTargets {
  Jagged jagged;
  const Id* targets;
  bool tokens_are_counted;
  Id* ids;
  std::int32_t* occurrences;

  SHOAL_HOST_DEVICE void operator()(Index t) const {
    ids[t] = targets[t];
    occurrences[t] =
        jagged.is_padding(t) ? kNone : static_cast<std::int32_t>(!tokens_are_counted || jagged.is_last(t));
  }
};

struct UnitRows {
  Tensor rows;
  const std::int32_t* live;
  Tensor units;

  SHOAL_HOST_DEVICE void operator()(Index r, PackLanes lanes) const {
    if (live != nullptr && r >= *live) {
      return;
    }
    const float scale = inverse_length(rows, r, lanes);
    const Tensor with_gap = units.columns(0, padded(rows.cols));
    lanes.each(rows.cols,
               [&](Index c) { store(with_gap, r, c, (scale * load(rows, r, c)).first(rows.cols - c)); });
  }
};

struct UnitRowsBackward {
  Tensor rows;
  const std::int32_t* live;
  Tensor d_units;
  GradTensor d_rows;

  SHOAL_HOST_DEVICE void operator()(Index r, PackLanes lanes) const {
    if (r < *live) {
      unit_backward(rows, d_units, d_rows, r, lanes);
    }
  }
};

}  // namespace

int add_retrieval_head(Setup& setup, Lookup& items) {
  setup.expect_inputs(2);
  const TableSpec& table = items.table().spec();
  setup.require(setup.input_width(0) == table.dim,
                "input '{}' has width {}, but the rows of table '{}' have {}", setup.input_name(0),
                setup.input_width(0), table.name, table.dim);
  setup.keep_input(0);
  setup.graph().pin(setup.input(0));
  setup.graph().service<RetrievalHeads>().push_back({setup.input(0), &items});

  IdSource targets;
  targets.count = [](const Batch& batch) {
    return batch.jagged.tokens;
  };
  targets.write = [&items, field = setup.id_field(1)](const Batch& batch, Id* ids,
                                                      std::int32_t* occurrences) {
    for_each(items.table().device(), batch.jagged.tokens,
             AskForTargets{batch.jagged, batch.fields[field], items.has_features(), ids, occurrences});
  };
  return items.add_source(std::move(targets));
}

void make_unit_rows(Device& device, const Tensor& rows, const std::int32_t* live, const Tensor& units) {
  for_packed_rows(device, rows.rows, UnitRows{rows, live, units});
}

void add_row_gradients(Device& device, const Lookup::Answer& answer, const Tensor& d_units) {
  for_packed_rows(device, answer.rows.rows,
                  UnitRowsBackward{answer.rows, answer.live, d_units, {answer.gradients, true}});
}

}  // namespace shoal
