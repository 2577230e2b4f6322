#pragma once

#include "shoal/framework/tensor_buffer.h"
#include "shoal/layers/embedding/exchange.h"
#include "shoal/layers/embedding/lookup.h"
#include "shoal/layers/embedding/row_gather.h"
#include "shoal/layers/embedding/row_start.h"

namespace shoal {

// One table's rows on their way back along a route, and its gradients on their way out. It holds their
// buffers and describes the work, which `Embeddings` runs for all tables together.
class RowFlow {
 public:
  // `number` is the table's in every route.
  RowFlow(Lookup& lookup, Index number, const Group& group);

  // Host work, once the route is known and the owner has found the rows.
  void prepare(const Batch& batch, bool training, const Route& route, const Placed& placed);
  bool learns() const { return training_ && !table_.spec().frozen; }
  bool starts_rows() const { return training_ && table_.takes_new_ids(); }

  // Forward, in this order, from the last hop to the first.
  RowStart start() const;
  RowGather replies(int hop) const;
  void pass_presence(int hop);
  void plan_row_exchange(int hop, Exchange& messages) const;
  void serve_sources(bool tuned);
  void plan_features(std::vector<RowGather>& gathers) const;

  // Backward, from the first hop to the last.
  void plan_terms(std::vector<FeatureTerms>& features) const;
  // On the way to the owner a sum takes the place of the row. At the owner the caller says where it goes.
  RowSum sum_at(int stage) const;
  void plan_gradient_exchange(int hop, Exchange& messages) const;
  RowUpdate update(const StepCoefficients* coefficients) const;
  // For sums that must wait at the owner until their norm is known.
  Tensor room_for_sums() { return summed_.resize_packed(placed_.ids.capacity, table_.spec().dim); }

 private:
  // Rows in the type of the wire, and later their gradients.
  struct Cargo {
    explicit Cargo(Device& device) : bytes(device), presence(device) {}

    Array<std::byte> bytes;
    Array<std::int32_t> presence;
  };

  bool has_one_plain_feature() const;
  bool reports_presence() const { return training_ && lookup_.may_leave_out(); }
  Rows on_wire(const Cargo& cargo) const;
  Rows copy_of_fresh_rows() const;
  RowGather gather_from(int stage, const Rows& to, Index count) const;
  void answer_sources();

  Lookup& lookup_;
  Table& table_;
  Index number_;
  const Group& group_;

  const Batch* batch_ = nullptr;
  bool training_ = false;
  const Route* route_ = nullptr;
  Placed placed_;
  std::vector<Index> starts_;
  // For each hop: a row for each id that was sent, and one for each that was received.
  std::deque<Cargo> sent_, received_;
  Array<Term> terms_;
  TensorBuffer source_rows_, source_gradients_, summed_;
};

}  // namespace shoal
