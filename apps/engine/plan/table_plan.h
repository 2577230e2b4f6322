#pragma once

#include "shoal/engine/plan/sample.h"

namespace shoal {

// What a table costs the ranks of the first share. It takes the other shares to ask for as many of each
// owner's ids.
class TablePlan {
 public:
  // A rank's place, and whether it runs a layer (or `Asked::kLosses`).
  struct Asker {
    int rank = 0;
    TensorSplit along_tensor;
    std::function<bool(int layer)> runs;
  };

  // Of one asker. Its traffic is the mean of a step.
  struct Cost {
    Index step_memory = 0;
    double id_bytes = 0;
    double row_bytes = 0;
    double gradient_bytes = 0;
    double touched_bytes = 0;     // Of its memory.
    double host_bytes = 0;        // That cross the bus, if no row is in the cache.
    std::vector<Index> distinct;  // By batch.
  };

  // There is an asker for each stage and tensor coordinate.
  TablePlan(Context& context, Model& model, std::size_t table, const JobSample& sample,
            std::span<const Asker> askers);

  const TableSpec& spec() const { return spec_; }
  Index rows() const { return rows_; }
  Index rows_of_a_rank() const { return of_a_rank(rows_); }
  // The share of the rows that the fullest rank would hold, if that is far from even.
  std::optional<double> skew() const { return skew_; }
  const std::string& source_of_rows() const { return source_of_rows_; }
  bool serves_losses() const { return serves_losses_; }
  // Of each rank.
  Index device_bytes() const { return device_bytes_; }
  Index host_bytes() const { return host_bytes_; }
  const Cost& cost_of(std::size_t asker) const { return costs_[asker]; }

 private:
  // Of one asker in one batch.
  struct Load {
    Index positions = 0;
    Index feature_positions = 0;
    bool lists_terms = false;
    bool has_losses = false;
    Index distinct = 0;
    Index own = 0;  // Of those, the ones that it owns.
    Index received = 0;
  };

  bool is_replicated() const { return spec_.sharding == Sharding::replicated; }
  Index most_distinct(Index positions) const {
    return catalogue_ > 0 ? std::min(positions, catalogue_) : positions;
  }
  void count_rows(const IdCensus& census);
  void find_skew(const std::vector<Id>& ids);
  Index of_a_rank(Index ids) const;
  // Adds its ids to those of their owners.
  Load load_of(const std::vector<Asked>& parts, const Asker& asker, std::vector<Index>& by_owner) const;
  Index route_bytes(const Load& load) const;
  Index flow_bytes(const Load& load) const;
  Cost cost_of(std::span<const Load> loads) const;
  void size_shard(Index most_received);

  TableSpec spec_;
  int ranks_;
  bool on_gpus_;
  bool clips_;
  bool serves_losses_;
  Index catalogue_;
  bool is_closed_;
  Index rows_ = 0;
  Index waiting_ = 0;
  std::optional<double> skew_;
  std::string source_of_rows_;
  Index device_bytes_ = 0;
  Index host_bytes_ = 0;
  std::vector<Cost> costs_;
};

}  // namespace shoal
