#include <bit>

#include "shoal/framework/launch_parts.h"
#include "shoal/framework/sort.h"
#include "shoal/layers/embedding/grouping.h"

namespace shoal {

// A label is a key plus those of the lists before. Each list has one more for kNone, so that sorting all
// labels leaves it in its own places.
struct Grouping::Part {
  List list;
  std::int32_t first_label;
  Segments::Range* ranges;
  std::int32_t* order;
  std::int32_t* labels;

  SHOAL_HOST_DEVICE std::int32_t bin_of(Index p) const {
    return list.keys[p] == kNone ? static_cast<std::int32_t>(list.key_bound) : list.keys[p];
  }
};

namespace {

using Part = Grouping::Part;

void sort_by_counting(const Part& part) {
  std::fill_n(part.ranges, part.list.key_bound + 1, Segments::Range{});
  for (Index p = 0; p < part.list.positions; ++p) {
    ++part.ranges[part.bin_of(p)].end;
  }
  std::int32_t next = 0;
  for (Index bin = 0; bin <= part.list.key_bound; ++bin) {
    part.ranges[bin].begin = next;
    next += std::exchange(part.ranges[bin].end, next);
  }
  for (Index p = 0; p < part.list.positions; ++p) {
    const std::int32_t place = part.ranges[part.bin_of(p)].end++;
    part.order[place] = static_cast<std::int32_t>(p);
    part.labels[place] = part.first_label + part.bin_of(p);
  }
}

#if SHOAL_HAS_CUDA
struct Label {
  Part part;

  SHOAL_HOST_DEVICE void operator()(Index p) const {
    part.order[p] = static_cast<std::int32_t>(p);
    part.labels[p] = part.first_label + part.bin_of(p);
  }
};

struct MarkRanges {
  Part part;

  SHOAL_HOST_DEVICE void operator()(Index i) const {
    const std::int32_t label = part.labels[i];
    if (i == 0 || part.labels[i - 1] != label) {
      part.ranges[label - part.first_label].begin = static_cast<std::int32_t>(i);
    }
    if (i + 1 == part.list.positions || part.labels[i + 1] != label) {
      part.ranges[label - part.first_label].end = static_cast<std::int32_t>(i + 1);
    }
  }
};
#endif

}  // namespace

Grouping::Grouping(Device& device)
    : device_(device),
      ranges_(device),
      order_(device),
      labels_(device),
      unsorted_order_(device),
      unsorted_labels_(device) {}

Index Grouping::bytes_for(Index positions, Index key_bound, bool on_gpu) {
  return (key_bound + 1) * Index{sizeof(Segments::Range)} +
         positions * (on_gpu ? 4 : 2) * Index{sizeof(std::int32_t)};
}

void Grouping::prepare(std::span<const List> lists) {
  lists_.assign(lists.begin(), lists.end());
  first_position_.assign(1, 0);
  first_label_.assign(1, 0);
  for (const List& list : lists) {
    first_position_.push_back(first_position_.back() + list.positions);
    first_label_.push_back(first_label_.back() + list.key_bound + 1);
  }
  ranges_.resize(first_label_.back());
  order_.resize(first_position_.back());
  labels_.resize(order_.size());
  if (device_.is_cuda()) {
    unsorted_order_.resize(order_.size());
    unsorted_labels_.resize(order_.size());
  }
}

Part Grouping::part(Index list) const {
  return {lists_[list], static_cast<std::int32_t>(first_label_[list]), ranges_.data() + first_label_[list],
          order_.data() + first_position_[list], labels_.data() + first_position_[list]};
}

Grouping::View Grouping::view(Index list) const {
  const Part sorted = part(list);
  return {sorted.ranges, sorted.order, sorted.labels, static_cast<std::int32_t>(sorted.list.positions),
          static_cast<std::int32_t>(sorted.first_label + sorted.list.key_bound)};
}

void Grouping::run() {
#if SHOAL_HAS_CUDA
  if (device_.is_cuda()) {
    Parts<Label> labels;
    Parts<MarkRanges> marks;
    for (Index list = 0; list < count_of(lists_); ++list) {
      Part unsorted = part(list);
      unsorted.order = unsorted_order_.data() + first_position_[list];
      unsorted.labels = unsorted_labels_.data() + first_position_[list];
      labels.add(lists_[list].positions, {unsorted});
      marks.add(lists_[list].positions, {part(list)});
    }
    ranges_.fill_bytes(0);
    for_each(device_, labels);
    if (order_.size() > 0) {
      detail::sort_pairs_cuda(device_, unsorted_labels_.data(), unsorted_order_.data(), order_.size(),
                              std::bit_width(static_cast<std::uint64_t>(ranges_.size())), labels_.data(),
                              order_.data());
    }
    for_each(device_, marks);
    return;
  }
#endif
  parallel_ranges(device_, count_of(lists_), 1,
                  [this](Index list, Index /*end*/) { sort_by_counting(part(list)); });
}

std::vector<std::vector<Index>> Grouping::sizes() const {
  const std::vector<Segments::Range> ranges = ranges_.to_host();
  std::vector<std::vector<Index>> sizes(lists_.size());
  for (std::size_t list = 0; list < lists_.size(); ++list) {
    for (Index key = 0; key < lists_[list].key_bound; ++key) {
      const Segments::Range range = ranges[first_label_[list] + key];
      sizes[list].push_back(range.end - range.begin);
    }
  }
  return sizes;
}

}  // namespace shoal
