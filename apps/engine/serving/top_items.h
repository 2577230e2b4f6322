#pragma once

#include "shoal/engine/serving/served_model.h"

namespace shoal {

// Finds the items that score highest for each query, exactly, a block of scores at a time.
class TopItems {
 public:
  static constexpr Index kMost = 10'000;  // For one query.

  struct Item {
    float score;
    std::int32_t row;
    Id id;  // The smaller wins a tie, whatever the order of the rows.
  };

  // Ids that some queries must not get.
  struct Exclusions {
    std::vector<Id> ids;
    std::vector<std::int32_t> queries;
  };

  using Lists = std::vector<std::vector<Item>>;

  // 0 scores in a block: as many as suit the device.
  explicit TopItems(Device& device, Index block_scores = 0);

  // Both wait for the device, and list the best first. In the second, an item's id is its row.
  Lists among_unit_rows(const ServedTable& table, const Tensor& queries, Index count,
                        const Exclusions& exclusions);
  Lists among(const Tensor& items, const Tensor& queries, Index count);

 private:
  struct Search;

  Lists run(const Search& search);

  Device& device_;
  Index block_scores_;
  TensorBuffer units_, scores_;
  Array<Item> heaps_;
  Array<Id> excluded_;
  Array<std::int32_t> query_of_excluded_;
};

}  // namespace shoal
