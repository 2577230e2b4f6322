// Drives `Embeddings` as a model would, with nothing between the outputs and their gradients.
#pragma once

#include <memory>

#include "layers/table_steps.h"
#include "shoal/engine/table_metrics.h"

namespace shoal::testing {

class TableRig {
 public:
  TableRig(Device& device, Group& group, TableSetup setup);
  TableRig(const TableRig&) = delete;
  TableRig& operator=(const TableRig&) = delete;
  ~TableRig();

  // Returns the answers to this rank's tokens. `next` is the next training step, if it is to be known.
  Answers take(const TableStep& step, const TableStep* next = nullptr);
  std::vector<Answers> take_all(std::span<const TableStep> steps);

  // Gives first rows to those of `ids` that this rank owns.
  void add(Index table, std::vector<Id> ids);
  // This rank's shard.
  TableImage image(Index table);
  // Collective. By their whole names.
  std::map<std::string, double> take_figures();

  // Collective.
  void save(const std::string& folder, Index step);
  void load(const std::string& folder);

  Embeddings& embeddings() { return embeddings_; }
  Lookup& lookup(Index table) { return embeddings_.all()[table]; }
  TableMetrics& metrics() { return *metrics_; }

 private:
  struct Feed;

  void add_reader(int number);
  const Feed& feed_of(const Batch& batch) const;
  void fill(Feed& feed, const TableStep& step);
  void stage_gradients(const Feed& feed, const TableStep& step);
  void play_sources(const Feed& feed, const TableStep& step, Answers& answers);
  void learn();
  void read_outputs(const Feed& feed, Answers& answers);

  Device& device_;
  Group& group_;
  TableSetup setup_;
  std::vector<std::unique_ptr<Feed>> feeds_;  // Two for training, in turns, and one for evaluation.
  std::optional<Index> fed_ahead_;
  std::deque<TensorBuffer> outputs_, gradients_;
  std::vector<int> source_numbers_;
  std::int64_t wall_time_ = 0;
  Array<float> no_dense_gradient_;
  Clipper clipper_;
  Embeddings embeddings_;
  std::unique_ptr<TableMetrics> metrics_;
};

// The training step after steps[index], if it is announced.
const TableStep* announced_after(std::span<const TableStep> steps, std::size_t index);

}  // namespace shoal::testing
