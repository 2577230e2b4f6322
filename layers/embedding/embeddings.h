#pragma once

#include "shoal/framework/replay.h"
#include "shoal/layers/embedding/row_flow.h"
#include "shoal/layers/embedding/shards.h"

namespace shoal {

// [exchange] of a job, and the choice of kernels.
struct ExchangeSettings {
  bool ahead = true;
  bool two_level = false;
  Index ranks_per_node = 0;  // 0 goes by the machines' names.
  bool tuned = true;
};

ExchangeSettings read_exchange_settings(Options options);

// The model-parallel tables of a job. All of them share each exchange of counts, ids, rows and gradients, and
// each launch. Every rank of the group takes part in every call, with or without ids.
//
// A step is `begin_step` and `forward`. Training goes on with `route_ahead`, `backward`, an `update` and
// `end_step`.
class Embeddings {
 public:
  // Does not communicate.
  Embeddings(Device& device, Group& group, RandomKey seed, ExchangeSettings settings = {});

  Lookup& add(TableSpec spec);
  std::deque<Lookup>& all() { return lookups_; }
  Shards& shards() { return shards_; }
  Device& device() const { return device_; }
  Group& group() const { return group_; }
  // The table that a layer's `table` key names.
  Lookup& chosen_by(Options& layer);
  // `where` starts the message if there is none.
  Lookup& named(const std::string& name, const std::string& where);

  // Routes the batch, unless that was done ahead, and finds its rows. `next` is the batch that the next
  // training step will have, if that is known; it must stay as it is until then.
  void begin_step(const Batch& batch, bool training, const Batch* next = nullptr);
  // For a training step whose ids earlier calls have counted and admitted: finds the rows that are to learn.
  void begin_counted_step(const Batch& batch);
  // Runs `work`, which is all up to `end_step`. On one GPU it is recorded and replayed, and so skipped on the
  // host. Between ranks the host must know how many ids each sends, so there it cannot be. Nor is a step of
  // several micro-batches, whose sizes seldom repeat.
  void run_step(const std::function<void()>& work);
  // Writes the features' outputs, and tells the sources.
  void forward();
  // The same in two, for features whose gradients get their memory only later.
  void forward_without_gradients();
  void prepare_backward(double rate_factor = 1);
  // Sends the next batch's ids, once the device has the forward pass to work on.
  void route_ahead();
  // Brings the gradients to the owners.
  void backward();
  // Sums them and updates the rows, in one pass.
  void update();
  // The same in two, for a clipped update. Of a replicated table, only the first rank's sums are returned.
  std::span<const RowGradients> sum_gradients();
  void update(const ClipFactor& clip);
  void end_step();

  const Route& route() const { return routes_[current_]; }
  // What this rank has sent for a table in training since the last call.
  Index take_bytes_sent(Index table) { return std::exchange(bytes_sent_[table], 0); }

 private:
  Replayer::Shape layout_of(const Batch& batch) const;
  void prepare_route(Route& route, const Batch& batch, bool training);
  void start_route(Route& route, const Batch& batch, bool training, bool counts = true);
  void place_rows(const Batch& batch, bool training);
  void start_route_ahead(const Batch& next);
  std::vector<DistinctIds> owned_ids(const Route& route) const;
  void prefetch();
  void bring_rows();
  void write_outputs();
  void exchange(int hop, bool gradients);
  void plan_sums(int stage);
  void plan_updates();

  Device& device_;
  Group& group_;
  ExchangeSettings settings_;
  Shards shards_;
  std::deque<Lookup> lookups_;
  std::deque<RowFlow> flows_;
  std::vector<Index> bytes_sent_;
  std::vector<UpdateRule> rules_;
  Array<StepCoefficients> coefficients_;

  std::deque<Route> routes_;
  Index current_ = 0;
  Replayer route_replayer_;
  Replayer step_replayer_;
  const Batch* batch_ = nullptr;
  bool training_ = false;
  const Batch* ahead_ = nullptr;  // What the other route is for.
  Index step_ahead_ = 0;

  std::vector<RowSum> sums_;  // Of the tables that learn.
  std::vector<RowGradients> gradients_;
};

}  // namespace shoal
