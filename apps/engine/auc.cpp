#include "shoal/engine/auc.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <utility>

#include "shoal/framework/error.h"

namespace shoal {
namespace {

// The bits of a float's magnitude are in the order of its value. Both zeros get one key.
std::uint32_t key_of(float score) {
  constexpr std::uint32_t kZero = 1U << 31;
  const auto magnitude = std::bit_cast<std::uint32_t>(std::abs(score));
  return score < 0 ? kZero - magnitude : kZero + magnitude;
}

}  // namespace

Auc::Auc(double tolerance, Index most_bins) : tolerance_(tolerance), most_bins_(most_bins) {
  ensure(static_cast<double>(most_bins) * tolerance >= 2, "too few bins to halve each heavy one");
}

void Auc::add(float score, bool is_positive, float weight) {
  if (weight == 0) {
    return;
  }
  if (std::isnan(score)) {
    ++scores_not_numbers_;
    return;
  }
  const std::uint32_t key = key_of(score);
  if (!heavy_.empty()) {
    const auto around = std::ranges::lower_bound(heavy_, key, {}, &Bin::highest);
    if (around == heavy_.end() || key < around->lowest) {
      return;
    }
  }
  bins_.push_back({key, key, is_positive ? 0 : weight, is_positive ? weight : 0});
  if (count_of(bins_) == 2 * most_bins_) {
    compact();
  }
}

void Auc::merge_neighbours() {
  std::size_t kept = 0;
  for (const Bin bin : bins_) {
    if (kept > 0 && bins_[kept - 1].lowest >> lost_bits_ == bin.lowest >> lost_bits_) {
      Bin& merged = bins_[kept - 1];
      merged.highest = std::max(merged.highest, bin.highest);
      merged.negatives += bin.negatives;
      merged.positives += bin.positives;
    } else {
      bins_[kept++] = bin;
    }
  }
  bins_.resize(kept);
}

void Auc::compact() {
  const auto unsorted = bins_.begin() + sorted_bins_;
  std::ranges::sort(unsorted, bins_.end(), {}, &Bin::lowest);
  std::vector<Bin> merged(bins_.size());
  std::ranges::merge(bins_.begin(), unsorted, unsorted, bins_.end(), merged.begin(), {}, &Bin::lowest,
                     &Bin::lowest);
  std::ranges::copy(merged, bins_.begin());
  merge_neighbours();
  while (count_of(bins_) > most_bins_) {
    ++lost_bits_;
    merge_neighbours();
  }
  sorted_bins_ = count_of(bins_);
}

// One rank's bins at a time, so that memory does not grow with the ranks either.
void Auc::gather(Communicator& ranks) {
  compact();
  ranks.all_reduce(&lost_bits_, 1, DType::i64, Reduction::max);
  const std::vector<Bin> mine = std::exchange(bins_, {});
  sorted_bins_ = 0;
  const std::vector<Index> counts = all_gather(ranks, count_of(mine));
  for (int sender = 0; sender < ranks.size(); ++sender) {
    const std::size_t held = bins_.size();
    bins_.resize(held + counts[sender]);
    if (sender == ranks.rank()) {
      std::ranges::copy(mine, bins_.data() + held);
    }
    ranks.broadcast(bins_.data() + held, counts[sender] * Index{sizeof(Bin)}, sender);
    compact();
  }
}

void Auc::count_pairs() {
  if (heavy_.empty()) {
    for (const Bin& bin : bins_) {
      total_.add_tied(bin.negatives, bin.positives);
    }
  }
  // The finer bins take the place of each heavy one, whose pairs have counted half so far.
  auto bin = bins_.begin();
  for (const Bin& heavy : heavy_) {
    PairCount inside;
    for (; bin != bins_.end() && bin->lowest <= heavy.highest; ++bin) {
      inside.add_tied(bin->negatives, bin->positives);
    }
    total_.ordered += inside.ordered - inside.pairs() / 2;
  }
}

bool Auc::finish_pass(Communicator& ranks) {
  ranks.all_reduce(&scores_not_numbers_, 1, DType::i64, Reduction::sum);
  gather(ranks);
  count_pairs();

  heavy_.clear();
  double pairs_in_doubt = 0;
  for (const Bin& bin : std::exchange(bins_, {})) {
    if (bin.lowest < bin.highest && bin.positives > 0 && bin.negatives > tolerance_ * total_.negatives) {
      heavy_.push_back(bin);
      pairs_in_doubt += bin.negatives * bin.positives;
    }
  }
  sorted_bins_ = 0;
  lost_bits_ = 0;
  return scores_not_numbers_ > 0 || pairs_in_doubt <= tolerance_ * total_.pairs();
}

double Auc::value() const {
  const bool is_defined = total_.pairs() > 0 && scores_not_numbers_ == 0;
  return is_defined ? total_.ordered / total_.pairs() : std::numeric_limits<double>::quiet_NaN();
}

}  // namespace shoal
