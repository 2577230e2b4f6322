#pragma once

#include "shoal/layers/embedding/feature.h"
#include "shoal/layers/embedding/route.h"
#include "shoal/layers/embedding/table.h"

namespace shoal {

// A layer that makes up its own ids, and takes the distinct rows and a map, so that nothing is expanded.
// It is asked in training alone, and perhaps a batch ahead.
struct IdSource {
  // How many positions it has. Host work.
  std::function<Index(const Batch&)> count;
  // Queues work that fills them; see `Deduplicator` for the occurrences.
  std::function<void(const Batch&, Id* ids, std::int32_t* occurrences)> write;
  // Optional: queues work that needs only the looked-up rows. It runs on Stream::tables, and may branch
  // to Stream::grouping.
  std::function<void()> rows_arrived;
};

// A table as layers see it: who asks it for rows, and what they are given.
class Lookup {
 public:
  // For the sources, after `Embeddings::forward`.
  struct Answer {
    Tensor rows;                              // One for each distinct id.
    const std::int32_t* live = nullptr;       // How many there are, on the device.
    std::vector<const std::int32_t*> row_of;  // For each source, the row of each position, or kNone.
    const std::int32_t* presence = nullptr;   // kNone for an id that the table lacks. Null if it has all.
    Tensor gradients;                         // Add to these on Stream::tables, or after joining it.
  };

  Lookup(Table& table, int rank, int ranks);

  Table& table() const { return table_; }
  bool owns(Id id) const;
  // Whether this rank's shard counts in sums over the ranks, which a copy of a replicated table must not.
  bool is_original() const { return table_.spec().sharding != Sharding::replicated || rank_ == 0; }

  // Promises that training asks for none but these distinct ids. A table that keeps every id gets their rows.
  // With the optional `shares` that each has of the training events, they are ascending.
  void set_catalogue(const std::vector<Id>& ids, const std::vector<float>& shares = {});
  const Array<Id>& catalogue() const { return catalogue_; }
  const Array<float>& shares() const { return shares_; }

  void add_feature(Feature feature);
  int add_source(IdSource source);
  // Leaves the features whose layers this rank runs, and the sources if it runs the losses.
  void localize(const std::function<bool(int layer)>& runs_layer, bool runs_losses, TensorSplit along_tensor);
  // These two are this rank's, and the next three about all.
  const std::vector<Feature>& features() const { return features_; }
  const std::vector<IdSource>& sources() const { return sources_; }
  bool has_features() const { return has_features_; }
  bool has_bags() const { return has_bags_; }
  bool has_sources() const { return has_sources_; }
  // Whether another rank runs the same losses, and counts their ids and gradients.
  bool repeats_sources() const { return along_tensor_.coordinate > 0; }
  // Whether a source may ask for an id that has no row.
  bool may_leave_out() const { return has_sources_ && !table_.is_closed(); }

  // The positions of a batch are the features' and then the sources'. Where each begins, and the end.
  std::vector<Index> starts(const Batch& batch, bool training) const;
  Route::Request request(const Batch& batch, bool training) const;
  // Lets the sources fill their positions, and lists the features' for the caller to fill.
  void ask(const Batch& batch, bool training, Id* ids, std::int32_t* occurrences,
           std::vector<FeatureIds>& features) const;

  const Answer& answer() const { return answer_; }
  void set_answer(Answer answer) { answer_ = std::move(answer); }

 private:
  Table& table_;
  int rank_;
  int ranks_;
  Array<Id> catalogue_;
  Array<float> shares_;
  std::vector<Feature> features_;
  std::vector<IdSource> sources_;
  bool has_features_ = false;
  bool has_bags_ = false;
  bool has_sources_ = false;
  TensorSplit along_tensor_;
  Answer answer_;
};

}  // namespace shoal
