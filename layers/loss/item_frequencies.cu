#include "shoal/framework/atomic.h"
#include "shoal/framework/launch.h"
#include "shoal/layers/loss/item_frequencies.h"

namespace shoal {
namespace {

// Checkpoints hold the counts, so these and the hash must stay as they are.
constexpr Index kHashes = 2;
constexpr Index kCells = Index{1} << 19;

struct Sketch {
  const Id* ids;
  const std::int32_t* present;
  float* counts;
  std::int32_t* tallies;

  SHOAL_HOST_DEVICE Index cell(Index i, Index hash) const {
    return hash * kCells + RandomKey(0).with(ids[i]).below(hash, kCells);
  }
};

// Integers first, as floats that are added atomically depend on the order.
struct Tally {
  Sketch sketch;

  SHOAL_HOST_DEVICE void operator()(Index i) const {
    for (Index hash = 0; hash < kHashes && sketch.present[i] != 0; ++hash) {
      atomic_add(sketch.tallies + sketch.cell(i, hash), 1);
    }
  }
};

// One of the calls that share a cell takes its tally.
struct Settle {
  Sketch sketch;

  SHOAL_HOST_DEVICE void operator()(Index i) const {
    for (Index hash = 0; hash < kHashes; ++hash) {
      const Index cell = sketch.cell(i, hash);
      const std::int32_t seen = atomic_load(sketch.tallies + cell);
      if (seen > 0 && atomic_exchange_if(sketch.tallies + cell, seen, 0) == seen) {
        sketch.counts[cell] += static_cast<float>(seen);
      }
    }
  }
};

struct Estimate {
  Sketch sketch;
  float* log_counts;

  SHOAL_HOST_DEVICE void operator()(Index i) const {
    float least = INFINITY;
    for (Index hash = 0; hash < kHashes; ++hash) {
      least = smaller(least, sketch.counts[sketch.cell(i, hash)]);
    }
    log_counts[i] = logf(larger(least, 1.0F));
  }
};

}  // namespace

ItemFrequencies::ItemFrequencies(Setup& setup)
    : counts_(setup.statistic("item_counts", {kHashes, kCells})),
      tallies_(setup.graph().device(), kHashes * kCells) {
  tallies_.fill_bytes(0);
}

Index ItemFrequencies::held_bytes() {
  return kHashes * kCells * Index{sizeof(std::int32_t)};
}

void ItemFrequencies::look_up(const Pass& pass, const Id* ids, const std::int32_t* present, Index count,
                              float* log_counts) const {
  const Sketch sketch{ids, present, pass.statistic(counts_).row<float>(0), tallies_.data()};
  if (pass.training()) {
    for_each(pass.device(), count, Tally{sketch});
    for_each(pass.device(), count, Settle{sketch});
  }
  for_each(pass.device(), count, Estimate{sketch, log_counts});
}

}  // namespace shoal
