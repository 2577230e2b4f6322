#pragma once

#include <functional>

#include "shoal/comm/communicator.h"
#include "shoal/framework/tensor_buffer.h"
#include "shoal/layers/embedding/route.h"

namespace shoal {

// Something that wants rows of a table in every step, usually a layer.
struct IdSource {
  // How many positions it has in the coming step. Host work.
  std::function<Index()> count;
  // Queues work that fills them; see `Deduplicator::run` for the occurrences.
  std::function<void(Id* ids, std::int32_t* occurrences)> write;
  // Optional: queues work that needs only the looked-up rows. It runs on Stream::tables, and may branch
  // to Stream::grouping.
  std::function<void()> rows_arrived;
  bool counts_tokens = false;  // Whether each token of the batch is an occurrence.
};

// Messages of several tables that travel in one exchange.
struct Exchange {
  std::vector<Transfer> sends;
  std::vector<Transfer> receives;
};

// One table's part in a step, on one rank: what its sources ask for, and what other ranks ask of its
// shard. `Embeddings` drives it.
class Lookup {
 public:
  Lookup(Device& device, TableSpec spec, RandomKey seed, int rank, int ranks);

  Table& table() { return table_; }
  const Table& table() const { return table_; }
  bool owns(Id id) const { return owner_of(id, ranks_) == rank_; }

  // Gives each of these distinct ids a row, and promises that training asks for no other.
  void set_catalogue(const std::vector<Id>& ids);
  const Array<Id>& catalogue() const { return catalogue_; }

  int add_source(IdSource source);
  bool has_sources() const { return !sources_.empty(); }
  bool counts_tokens() const;

  // For sources, after `Embeddings::forward`: the distinct rows, how many of them are live (on the
  // device), and the row of each of a source's positions, or kNone.
  const Tensor& rows() const { return rows_.view(); }
  const std::int32_t* live_rows() const { return route_.distinct().live; }
  const std::int32_t* row_of(int source) const { return route_.row_of() + starts_[source]; }
  // Sources add to these on Stream::tables, or after joining it.
  const Tensor& row_gradients() const { return gradients_.view(); }

  // What the ranks have asked of this one, in rank order.
  const Array<Id>& received_ids() const { return received_ids_; }

 private:
  friend class Embeddings;

  void prepare(bool training);
  void route();
  void plan_id_exchange(std::vector<Index> sent, std::vector<Index> received, Exchange& exchange);
  void serve(const StepFacts* facts);
  void plan_row_exchange(Exchange& exchange);
  void announce_rows();
  void plan_gradient_exchange(Exchange& exchange);
  RowGradients sum_at_owner();

  bool is_open() const { return catalogue_.size() == 0; }
  Index most_distinct() const;
  DistinctIds owned() const { return ranks_ == 1 ? route_.distinct() : merger_.distinct(); }

  Device& device_;
  Table table_;
  int rank_;
  int ranks_;
  Array<Id> catalogue_;
  bool training_ = false;

  // As the rank that asks.
  std::vector<IdSource> sources_;
  std::vector<Index> starts_{0};
  Array<Id> ids_;
  Array<std::int32_t> occurrences_;
  Route route_;
  std::vector<Index> sent_;
  TensorBuffer rows_;
  TensorBuffer gradients_;

  // As the owner.
  std::vector<Index> received_;
  Array<Id> received_ids_;
  Array<std::int32_t> received_occurrences_;
  Deduplicator merger_;
  Array<std::int32_t> slots_;
  Array<std::int32_t> received_slots_;
  TensorBuffer replies_;  // Rows on the way out, and later gradients on the way in.
  Segments senders_;
  TensorBuffer summed_;
};

}  // namespace shoal
