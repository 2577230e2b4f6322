#pragma once

#include <unordered_map>

#include "shoal/bench/id_stream.h"
#include "shoal/engine/context.h"
#include "shoal/layers/embedding/embeddings.h"

namespace shoal {

// The tables of a job in training, with nothing between their outputs and their gradients.
class TableTraining {
 public:
  static constexpr Index kTables = 10;
  static constexpr Index kDim = 128;

  struct Workload {
    IdStream::Shape ids;
    TableSpec table;
    bool bags = false;
    Index first_rows = 0;  // Of each table.
    Index warm_up = 0;
    Index run = 0;  // Steps that are timed together. A run has as many sweeps as any other.
    Index runs = 0;
  };

  // Tables under SGD that have a row for every id.
  static Workload usual_workload(Index rows, Index batch_size);

  TableTraining(Context& context, const Workload& work);

  void take_steps(Index count);
  // Takes the first step, and compares the last table's rows after it with plain arithmetic.
  void check_first_step();

  Index step() const { return step_; }
  Embeddings& embeddings() { return embeddings_; }
  // With all that a step needs beside the rows.
  Index table_bytes() const { return device_.live_bytes() - bytes_before_tables_; }

 private:
  Tensor part_of(const TensorBuffer& buffer, Index table) const;
  void add_table(Index table);
  const Batch& feed(Index step);
  std::unordered_map<Id, std::vector<double>> plain_first_step(Index table, const std::vector<Id>& ids);

  static constexpr Index kFactsInFlight = 64;

  Device& device_;
  Workload work_;
  Extent share_;
  IdStream stream_;
  Array<std::int32_t> offsets_;
  std::array<StepFacts, kFactsInFlight> host_facts_{};
  Array<StepFacts> facts_;
  Array<Id> ids_;
  std::array<Batch, 2> batches_;
  TensorBuffer outputs_, gradients_;
  Embeddings embeddings_;
  Index bytes_before_tables_ = 0;
  Index step_ = 0;
};

}  // namespace shoal
