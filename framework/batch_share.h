#pragma once

#include <span>
#include <vector>

#include "shoal/framework/placement.h"

namespace shoal {

// The ranks along the pipeline and tensor axes hold the same share of every batch.
struct Replicas {
  int shares = 1;
  std::vector<int> share_of_rank{0};

  // A share for each rank.
  static Replicas one_each(int ranks);
  // For each share, the ranks that hold it.
  std::vector<std::vector<int>> holders() const;
};

// The places of a global batch that one rank holds; its ranks are those along the data axis.
// Micro-batch m is the m-th consecutive slice of the global batch, whatever the ranks, and each rank holds a
// consecutive part of each, in order. If the samples are dealt by their cost, those parts count seats: a
// micro-batch's places, ordered by the rank that holds them.
class BatchShare {
 public:
  struct Part {
    Extent micro_batch;  // Over all ranks.
    Extent mine;
  };

  // Where a place is held.
  struct Seat {
    int rank = 0;
    Index sample = 0;  // Among that rank's.
  };

  explicit BatchShare(Index batch_size, int ranks = 1, int rank = 0, Index micro_batches = 1);
  // Deals each micro-batch so that the ranks get about the same cost: the dearest sample first, each to the
  // rank that has the least so far. `costs` are positive, one for each place.
  BatchShare(std::span<const double> costs, int ranks, int rank, Index micro_batches = 1);

  Index batch_size() const { return parts_.back().micro_batch.end; }
  Index samples() const { return samples_; }
  // Of the micro-batches that have any samples, or one if none has.
  const std::vector<Part>& parts() const { return parts_; }
  Index place_of(Index seat) const { return places_.empty() ? seat : places_[seat]; }
  // Of samples that are dealt: the rank of each place.
  const std::vector<int>& holders() const { return holders_; }
  // Of samples that are not.
  Seat seat_of(Index place) const;

 private:
  int ranks_;
  std::vector<Part> parts_;
  Index samples_ = 0;
  std::vector<Index> places_;
  std::vector<int> holders_;
};

}  // namespace shoal
