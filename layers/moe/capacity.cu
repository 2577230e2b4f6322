#include <bit>

#include "shoal/framework/atomic.h"
#include "shoal/framework/launch.h"
#include "shoal/layers/moe/capacity.h"

namespace shoal {
namespace {

constexpr int kDigitBits = 8;
constexpr Index kBins = 1 << kDigitBits;

int bits_below(Index bound) {
  return static_cast<int>(std::bit_width(static_cast<std::uint64_t>(larger<Index>(bound, 1) - 1)));
}

struct Queues {
  GateRule gate;
  CapacityRule rule;
  Jagged jagged;
  Index first_place;
  int token_bits;
  Choices choices;
  const TokenCounts* counts;
  std::int32_t* kept;
  std::uint8_t* undecided;  // Those whose digits so far are the cut-off's.
  std::int32_t* histograms;
  std::int32_t* cut_digits;
  std::int64_t* room;  // For the undecided.

  // Counted from the lowest.
  SHOAL_HOST_DEVICE std::int32_t digit_of(Index assignment, int digit) const {
    const Index t = quotient(assignment, gate.top_k);
    // Weights are not negative, so their bits are in their order.
    const std::uint32_t priority = rule.order == CapacityRule::Order::probs
                                       ? ~bit_cast<std::uint32_t>(choices.weights[assignment]) & 0x7fffffffU
                                       : static_cast<std::uint32_t>(assignment - t * gate.top_k);
    const Index token = (jagged.place(t) - first_place) * jagged.longest + jagged.position(t);
    const __uint128_t number = __uint128_t{priority} << token_bits | static_cast<std::uint64_t>(token);
    return static_cast<std::int32_t>(number >> (kDigitBits * digit) & (kBins - 1));
  }
};

// Settles what the cut at the digit above decides, and counts the rest by this digit. Below the lowest, only
// the first assignment that has no room is left.
struct Tally {
  Queues queues;
  int digit;
  bool is_first;

  SHOAL_HOST_DEVICE void operator()(Index assignment) const {
    const std::int32_t expert = queues.choices.experts[assignment];
    std::uint8_t& undecided = queues.undecided[assignment];
    if (is_first) {
      queues.kept[assignment] = expert;
      undecided = expert != kNone && queues.counts->by_expert()[expert] >
                                         queues.rule.of(queues.gate, queues.counts->of_micro_batch)
                      ? 1
                      : 0;
    } else if (undecided != 0) {
      const std::int32_t beyond = queues.digit_of(assignment, digit + 1) - queues.cut_digits[expert];
      queues.kept[assignment] = beyond > 0 || (beyond == 0 && digit < 0) ? kNone : expert;
      undecided = beyond == 0 ? 1 : 0;
    }
    if (undecided != 0 && digit >= 0) {
      atomic_add(queues.histograms + expert * kBins + queues.digit_of(assignment, digit), 1);
    }
  }
};

struct Cut {
  Queues queues;
  bool is_first;

  SHOAL_HOST_DEVICE void operator()(Index expert) const {
    const std::int64_t room =
        is_first ? queues.rule.of(queues.gate, queues.counts->of_micro_batch) : queues.room[expert];
    std::int64_t so_far = 0;
    std::int64_t admitted = 0;
    std::int32_t cut = 0;
    for (Index bin = 0; bin < kBins; ++bin) {
      so_far += queues.histograms[expert * kBins + bin];
      admitted = so_far <= room ? so_far : admitted;
      cut += so_far <= room ? 1 : 0;
    }
    queues.cut_digits[expert] = cut;
    queues.room[expert] = room - admitted;
  }
};

}  // namespace

Capacity::Capacity(Device& device, Communicator& ranks, const GateRule& gate, const CapacityRule& rule)
    : device_(device),
      ranks_(ranks),
      gate_(gate),
      rule_(rule),
      histograms_(device),
      cut_digits_(device),
      room_(device),
      undecided_(device) {}

int Capacity::digits(Index samples, Index longest) const {
  const int priority_bits = rule_.order == CapacityRule::Order::probs ? 31 : bits_below(gate_.top_k);
  return larger(1, static_cast<int>(ceil_div(priority_bits + bits_below(samples * longest), kDigitBits)));
}

Index Capacity::summed_bytes(Index samples, Index longest) const {
  return rule_.factor > 0 ? kBins * digits(samples, longest) * gate_.experts * size_of(DType::i32) : 0;
}

void Capacity::drop(const Jagged& jagged, Extent places, const Choices& choices, const TokenCounts* counts,
                    std::int32_t* kept) {
  const Index assignments = jagged.tokens * gate_.top_k;
  const Queues queues{gate_,
                      rule_,
                      jagged,
                      places.begin,
                      bits_below(places.size() * jagged.longest),
                      choices,
                      counts,
                      kept,
                      undecided_.resize(assignments),
                      histograms_.resize(gate_.experts * kBins),
                      cut_digits_.resize(gate_.experts),
                      room_.resize(gate_.experts)};
  const int highest = digits(places.size(), jagged.longest) - 1;
  for (int digit = highest; digit >= 0; --digit) {
    histograms_.fill_bytes(0);
    for_each(device_, assignments, Tally{queues, digit, digit == highest});
    ranks_.all_reduce(histograms_.data(), histograms_.size(), DType::i32, Reduction::sum);
    for_each(device_, gate_.experts, Cut{queues, digit == highest});
  }
  for_each(device_, assignments, Tally{queues, -1, false});
}

}  // namespace shoal
