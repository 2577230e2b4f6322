#include <algorithm>
#include <bit>
#include <limits>

#include "shoal/framework/error.h"
#include "shoal/framework/launch.h"
#include "shoal/framework/segments.h"
#include "shoal/framework/sort.h"

namespace shoal {
namespace {

#if SHOAL_HAS_CUDA
struct Count {
  std::int32_t* numbers;

  SHOAL_HOST_DEVICE void operator()(Index i) const { numbers[i] = static_cast<std::int32_t>(i); }
};

struct MarkRanges {
  const std::int32_t* sorted_keys;
  Index count;
  Segments::Range* ranges;

  SHOAL_HOST_DEVICE void operator()(Index i) const {
    const std::int32_t key = sorted_keys[i];
    if (key == kNone) {
      return;
    }
    if (i == 0 || sorted_keys[i - 1] != key) {
      ranges[key].begin = static_cast<std::int32_t>(i);
    }
    if (i + 1 == count || sorted_keys[i + 1] != key) {
      ranges[key].end = static_cast<std::int32_t>(i + 1);
    }
  }
};
#endif

}  // namespace

void Segments::group(const std::int32_t* keys, Index count, Index key_bound) {
  require(count < std::numeric_limits<std::int32_t>::max(),
          "a rank would look up {} rows in one step, and the limit is 2^31; lower train.batch_size", count);
  ranges_.resize(key_bound);
  order_.resize(count);
  sorted_keys_.resize(count);
  if (count == 0) {
    ranges_.fill_bytes(0);
    return;
  }
#if SHOAL_HAS_CUDA
  if (device_.is_cuda() && detail::counting_sort_suits(count, key_bound)) {
    detail::counting_sort_cuda(device_, keys, count, key_bound,
                               {ranges_.data(), order_.data(), sorted_keys_.data()});
    return;
  }
  if (device_.is_cuda()) {
    if (count > identity_.size()) {
      identity_.resize(count + count / 4);
      for_each(device_, identity_.size(), Count{identity_.data()});
    }
    // In this many bits kNone, being all ones, is above every key.
    const int bits = std::max(1, static_cast<int>(std::bit_width(static_cast<std::uint64_t>(key_bound))));
    ranges_.fill_bytes(0);
    detail::sort_pairs_cuda(device_, keys, identity_.data(), count, bits, sorted_keys_.data(), order_.data());
    for_each(device_, count, MarkRanges{sorted_keys_.data(), count, ranges_.data()});
    return;
  }
#endif
  group_on_cpu(keys);
}

// A counting sort. Each thread takes a run of positions and has its own counters, as far as clearing
// those costs less than the sort.
void Segments::group_on_cpu(const std::int32_t* keys) {
  const Index count = order_.size();
  const Index bound = ranges_.size();
  const Index bins = bound + 1;
  const Index run = ceil_div(count, std::clamp<Index>(count / (4 * bins), 1, device_.threads()));
  const Index runs = ceil_div(count, run);
  auto* counters = static_cast<std::int32_t*>(device_.workspace(runs * bins * Index{sizeof(std::int32_t)}));
  const auto bin_of = [keys, bound](Index p) {
    return keys[p] == kNone ? bound : keys[p];
  };

  parallel_ranges(device_, count, run, [=](Index begin, Index end) {
    std::int32_t* mine = counters + begin / run * bins;
    std::fill_n(mine, bins, 0);
    for (Index p = begin; p < end; ++p) {
      ++mine[bin_of(p)];
    }
  });
  std::int32_t next = 0;
  for (Index bin = 0; bin < bins; ++bin) {
    const std::int32_t begin = next;
    for (Index r = 0; r < runs; ++r) {
      next += std::exchange(counters[r * bins + bin], next);
    }
    std::fill(sorted_keys_.data() + begin, sorted_keys_.data() + next,
              bin == bound ? kNone : static_cast<std::int32_t>(bin));
    if (bin < bound) {
      ranges_.data()[bin] = {begin, next};
    }
  }
  std::int32_t* order = order_.data();
  parallel_ranges(device_, count, run, [=](Index begin, Index end) {
    std::int32_t* mine = counters + begin / run * bins;
    for (Index p = begin; p < end; ++p) {
      order[mine[bin_of(p)]++] = static_cast<std::int32_t>(p);
    }
  });
}

void Segments::sum(const Terms& terms, const GradTensor& out) const {
  if (ranges_.size() == 0) {
    return;
  }
#if SHOAL_HAS_CUDA
  if (device_.is_cuda()) {
    detail::segment_sum_cuda(device_, view(), terms, out);
    return;
  }
#endif
  detail::segment_sum_cpu(device_, view(), terms, out);
}

}  // namespace shoal
