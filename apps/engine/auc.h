#pragma once

#include <vector>

#include "shoal/comm/communicator.h"

namespace shoal {

// Counts the pairs of a positive and a negative that are in the right order, from scores that come rising.
struct PairCount {
  double negatives = 0;
  double positives = 0;
  double ordered = 0;

  // Rows of one score, whose own pairs count half.
  void add_tied(double more_negatives, double more_positives) {
    ordered += more_positives * (negatives + more_negatives / 2);
    negatives += more_negatives;
    positives += more_positives;
  }
  double pairs() const { return negatives * positives; }
};

// The area under the ROC curve of weighted scores on all ranks, within a tolerance and in bounded memory.
//
// Each distinct score has a bin. While there are too many, every score loses its last bit; how many go
// depends on the set of scores alone, not on their order or ranks. The pairs inside a bin count half, so
// each is wrong by at most a half.
//
// A bin with at most `tolerance` of the negatives is light. Each positive is in one bin, so all light bins
// together cause an error of at most tolerance / 2. If the heavy ones might cause more than the other half,
// their rows alone are binned again, in another pass. Fewer than 1 / tolerance are heavy, so each pass wins
// bits back: with the defaults the first loses at most 12, and the third none.
class Auc {
 public:
  static constexpr double kTolerance = 1e-4;
  static constexpr Index kMostBins = Index{1} << 20;

  explicit Auc(double tolerance = kTolerance, Index most_bins = kMostBins);

  void add(float score, bool is_positive, float weight);

  // Collective. False if the same rows must be added once more.
  bool finish_pass(Communicator& ranks);

  // NaN unless both labels have weight and every score is a number.
  double value() const;

 private:
  struct Bin {
    std::uint32_t lowest = 0;  // Keys, which rise with the score.
    std::uint32_t highest = 0;
    double negatives = 0;
    double positives = 0;
  };

  void merge_neighbours();
  void compact();
  void gather(Communicator& ranks);
  void count_pairs();

  double tolerance_;
  Index most_bins_;

  std::vector<Bin> bins_;
  Index sorted_bins_ = 0;
  Index lost_bits_ = 0;
  Index scores_not_numbers_ = 0;

  PairCount total_;
  std::vector<Bin> heavy_;  // Of the pass before; none in the first.
};

}  // namespace shoal
