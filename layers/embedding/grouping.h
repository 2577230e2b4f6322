#pragma once

#include <span>

#include "shoal/framework/segments.h"

namespace shoal {

// `Segments` for several lists at once, with one sort. What a list gets does not depend on the others.
class Grouping {
 public:
  struct List {
    const std::int32_t* keys = nullptr;  // Each is below `key_bound`, or kNone.
    Index positions = 0;
    Index key_bound = 0;
  };

  // Key k has positions order[ranges[k].begin .. ranges[k].end), ascending. Those with kNone come last.
  struct View {
    const Segments::Range* ranges;
    const std::int32_t* order;
    const std::int32_t* labels;  // For each place of the order; equal where the keys are.
    std::int32_t positions;
    std::int32_t label_of_none;

    // Whether places [begin, end) of the order all belong to one key.
    SHOAL_HOST_DEVICE bool is_one_key(Index begin, Index end) const {
      return labels[begin] != label_of_none && labels[begin] == labels[end - 1];
    }
  };

  explicit Grouping(Device& device);

  // The memory of one list.
  static Index bytes_for(Index positions, Index key_bound, bool on_gpu);

  // Host work, after which the views are known.
  void prepare(std::span<const List> lists);
  void run();

  View view(Index list) const;
  // Waits for the device. For each list, how many positions each key has.
  std::vector<std::vector<Index>> sizes() const;

  struct Part;

 private:
  Part part(Index list) const;

  Device& device_;
  std::vector<List> lists_;
  std::vector<Index> first_position_, first_label_;
  Array<Segments::Range> ranges_;
  Array<std::int32_t> order_, labels_;
  Array<std::int32_t> unsorted_order_, unsorted_labels_;
};

}  // namespace shoal
