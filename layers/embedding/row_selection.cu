#include <bit>

#include "shoal/framework/launch_parts.h"
#include "shoal/layers/embedding/row_selection.h"

namespace shoal {
namespace {

constexpr int kBinBits = 11;

struct Survey {
  static constexpr Index kRun = 128;

  Search search;
  std::int64_t* count;
  std::int64_t* least;  // The least value, and the least complement of one.

  SHOAL_HOST_DEVICE void operator()(Index run, Lanes lanes) const {
    std::uint32_t found = 0;
    std::int64_t lowest = EvictionKey().score;
    std::int64_t highest = ~lowest;
    const Index end = smaller((run + 1) * kRun, search.candidates.length);
    for (Index i = run * kRun + lanes.lane; i < end; i += Lanes::kCount) {
      if (std::int64_t value = 0; search.competes(i, value)) {
        ++found;
        lowest = smaller(lowest, value);
        highest = larger(highest, value);
      }
    }
    for (int other = Lanes::kCount / 2; other > 0; other /= 2) {
      lowest = smaller(lowest, lanes.read(lowest, lanes.lane ^ other));
      highest = larger(highest, lanes.read(highest, lanes.lane ^ other));
    }
    tally(count, found);
    if (lanes.leader()) {
      atomic_min(least, lowest);
      atomic_min(least + 1, ~highest);
    }
  }
};

SHOAL_HOST_DEVICE std::uint64_t distance(std::int64_t from, std::int64_t to) {
  return static_cast<std::uint64_t>(to) - static_cast<std::uint64_t>(from);
}

struct CountInBins {
  Search search;
  int shift;
  std::int64_t* bins;

  SHOAL_HOST_DEVICE void operator()(Index i) const {
    std::int64_t value = 0;
    if (search.competes(i, value) && value >= search.lowest && value <= search.highest) {
      count_in(bins + (distance(search.lowest, value) >> shift));
    }
  }
};

int bin_shift(const Search& search) {
  return larger(0, static_cast<int>(std::bit_width(distance(search.lowest, search.highest))) - kBinBits);
}

Index bin_count(const Search& search) {
  return static_cast<Index>(distance(search.lowest, search.highest) >> bin_shift(search)) + 1;
}

// To the bin that holds the last wanted row.
void narrow_to_bin(Search& search, const std::int64_t* bins) {
  const int shift = bin_shift(search);
  std::uint64_t bin = 0;
  for (; bins[bin] < search.wanted; ++bin) {
    search.wanted -= bins[bin];
  }
  search.count = bins[bin];
  search.lowest = static_cast<std::int64_t>(static_cast<std::uint64_t>(search.lowest) + (bin << shift));
  const std::uint64_t span =
      smaller((std::uint64_t{1} << shift) - 1, distance(search.lowest, search.highest));
  search.highest = search.lowest + static_cast<std::int64_t>(span);
}

}  // namespace

EvictionKey Search::result() const {
  const EvictionKey last = by_id ? EvictionKey{score, highest} : EvictionKey{highest};
  return last.is_at_most(candidates.bound) ? last : candidates.bound;
}

void RowSelector::survey(std::span<Search* const> searches) {
  const Index count = count_of(searches);
  if (count == 0) {
    return;
  }
  std::vector<std::int64_t> start(count, 0);
  start.resize(3 * count, EvictionKey().score);
  device_.copy(tallies_.resize(3 * count), start.data(), 3 * count * Index{sizeof(std::int64_t)});
  Parts<Survey> parts;
  for (Index i = 0; i < count; ++i) {
    parts.add(ceil_div(searches[i]->candidates.length, Survey::kRun),
              {*searches[i], tallies_.data() + i, tallies_.data() + count + 2 * i});
  }
  for_rows(device_, parts);
  std::vector<std::int64_t> found = tallies_.to_host();
  owners_.all_reduce(found.data(), count, DType::i64, Reduction::sum);
  owners_.all_reduce(found.data() + count, 2 * count, DType::i64, Reduction::min);
  for (Index i = 0; i < count; ++i) {
    searches[i]->count = found[i];
    searches[i]->lowest = found[count + 2 * i];
    searches[i]->highest = ~found[count + 2 * i + 1];
  }
}

void RowSelector::narrow_once(std::span<Search* const> searches) {
  std::vector<Index> first_bin{0};
  for (const Search* search : searches) {
    first_bin.push_back(first_bin.back() + bin_count(*search));
  }
  tallies_.resize(first_bin.back());
  tallies_.fill_bytes(0);
  Parts<CountInBins> parts;
  for (std::size_t i = 0; i < searches.size(); ++i) {
    parts.add(searches[i]->candidates.length,
              {*searches[i], bin_shift(*searches[i]), tallies_.data() + first_bin[i]});
  }
  for_each(device_, parts);
  std::vector<std::int64_t> bins = tallies_.to_host();
  owners_.all_reduce(bins.data(), count_of(bins), DType::i64, Reduction::sum);
  for (std::size_t i = 0; i < searches.size(); ++i) {
    narrow_to_bin(*searches[i], bins.data() + first_bin[i]);
  }
}

void RowSelector::narrow(std::span<Search* const> searches) {
  std::vector<Search*> open(searches.begin(), searches.end());
  for (;;) {
    std::erase_if(open, [](const Search* search) { return search->count == search->wanted; });
    if (open.empty()) {
      return;
    }
    std::vector<Search*> tied;
    for (Search* search : open) {
      if (search->lowest == search->highest) {
        search->by_id = true;
        search->score = search->lowest;
        tied.push_back(search);
      }
    }
    survey(tied);
    narrow_once(open);
  }
}

}  // namespace shoal
