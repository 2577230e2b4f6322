#include <algorithm>

#include "shoal/engine/serving/top_items.h"
#include "shoal/framework/gemm.h"
#include "shoal/framework/launch_parts.h"
#include "shoal/layers/loss/retrieval_head.h"

namespace shoal {
namespace {

using Item = TopItems::Item;

// Enough to fill a GPU, and few enough to stay near a CPU.
constexpr Index kGpuBlockScores = Index{1} << 24;
constexpr Index kCpuBlockScores = Index{1} << 19;

SHOAL_HOST_DEVICE bool beats(const Item& a, const Item& b) {
  return a.score > b.score || (a.score == b.score && a.id < b.id);
}

struct ClearHeaps {
  Item* heaps;

  SHOAL_HOST_DEVICE void operator()(Index i) const { heaps[i] = {-INFINITY, -1, 0}; }
};

struct StrikeOut {
  PackedView table;
  const Id* ids;
  const std::int32_t* queries;
  Index first_row;
  Tensor scores;

  SHOAL_HOST_DEVICE void operator()(Index i) const {
    if (const Index row = table.row_of(ids[i]); row >= first_row && row < first_row + scores.cols) {
      scores.set(queries[i], row - first_row, -INFINITY);
    }
  }
};

// A query's scores are cut into stripes, so that few queries still fill a GPU. Each keeps a heap of its best
// so far, with the worst of them on top.
struct KeepBest {
  Tensor scores;
  Index first_row;
  const Id* ids;  // Optional.
  Index stripes;
  Index count;
  Item* heaps;

  SHOAL_HOST_DEVICE void offer(Item* heap, float score, Index row) const {
    const Item item{score, static_cast<std::int32_t>(row), ids != nullptr ? ids[row] : row};
    if (!beats(item, heap[0])) {
      return;
    }
    Index place = 0;
    for (Index child = 1; child < count; child = 2 * place + 1) {
      child += child + 1 < count && beats(heap[child], heap[child + 1]) ? 1 : 0;
      if (!beats(item, heap[child])) {
        break;
      }
      heap[place] = heap[child];
      place = child;
    }
    heap[place] = item;
  }

  SHOAL_HOST_DEVICE void operator()(Index stripe, Lanes lanes) const {
    const float* row = scores.row<float>(stripe / stripes);
    const Index each = ceil_div(scores.cols, stripes);
    const Index end = smaller((stripe % stripes + 1) * each, scores.cols);
    Item* heap = heaps + stripe * count;
    float bar = heap[0].score;
    for (Index first = stripe % stripes * each; first < end; first += Lanes::kCount) {
      const float mine = first + lanes.lane < end ? row[first + lanes.lane] : -INFINITY;
      lanes.each_that(mine >= bar && mine > -INFINITY, [&](int lane) {
        const float score = lanes.read(mine, lane);
        if (lanes.leader() && score >= bar) {
          offer(heap, score, first_row + first + lane);
          bar = heap[0].score;
        }
        bar = lanes.read(bar, 0);
      });
    }
  }
};

struct ListAll {
  Tensor scores;
  Index first_row;
  const Id* ids;  // Optional.
  Index rows;
  Item* lists;

  SHOAL_HOST_DEVICE void operator()(Index query, Index column) const {
    const Index row = first_row + column;
    if (scores(query, column) > -INFINITY) {
      lists[query * rows + row] = {scores(query, column), static_cast<std::int32_t>(row),
                                   ids != nullptr ? ids[row] : row};
    }
  }
};

}  // namespace

struct TopItems::Search {
  Tensor queries;
  Index count;
  Index rows;
  const Id* ids;
  std::function<Tensor(Extent rows)> block;
  std::function<void(Index first_row, const Tensor& scores)> strike_out;
};

TopItems::TopItems(Device& device, Index block_scores)
    : device_(device),
      block_scores_(block_scores),
      units_(device),
      scores_(device),
      heaps_(device),
      excluded_(device),
      query_of_excluded_(device) {
  if (block_scores_ == 0) {
    block_scores_ = device.is_cuda() ? kGpuBlockScores : kCpuBlockScores;
  }
}

TopItems::Lists TopItems::run(const Search& search) {
  constexpr Index kFewScores = 8192;
  constexpr Index kEnoughWarps = 1024;
  constexpr Index kRowsPerPlace = 32;  // So that the heaps stay far smaller than the scores.
  const Index queries = search.queries.rows;
  const Index count = smaller(search.count, search.rows);
  Lists lists(queries);
  if (queries == 0 || count == 0) {
    return lists;
  }
  const Index stripes =
      device_.is_cuda()
          ? larger<Index>(smaller(kEnoughWarps / queries, search.rows / (kRowsPerPlace * count)), 1)
          : 1;
  // A GPU fills a heap more slowly than the host picks among a few scores.
  const bool lists_all = device_.is_cuda() && queries * search.rows <= kFewScores;
  const Index places = lists_all ? search.rows : stripes * count;
  heaps_.resize(queries * places);
  for_each(device_, heaps_.size(), ClearHeaps{heaps_.data()});
  const Index block_rows = round_up(ceil_div(block_scores_, larger(queries, search.queries.cols)), 8);
  for (Index first = 0; first < search.rows; first += block_rows) {
    const Tensor items = search.block({first, smaller(first + block_rows, search.rows)});
    const Tensor scores = scores_.resize(queries, items.rows);
    gemm(device_, search.queries, transposed(items), {scores});
    if (search.strike_out) {
      search.strike_out(first, scores);
    }
    if (lists_all) {
      for_each(device_, queries, scores.cols, ListAll{scores, first, search.ids, search.rows, heaps_.data()});
      continue;
    }
    Parts<KeepBest> parts;
    parts.add(queries * stripes, {scores, first, search.ids, stripes, count, heaps_.data()});
    for_rows(device_, parts, 4);
  }
  const std::vector<Item> heaps = heaps_.to_host();
  for (Index query = 0; query < queries; ++query) {
    std::vector<Item>& list = lists[query];
    std::ranges::copy_if(std::span(heaps).subspan(query * places, places), std::back_inserter(list),
                         [](const Item& item) { return item.row >= 0; });
    const Index found = smaller(count, count_of(list));
    std::ranges::partial_sort(list, list.begin() + found,
                              [](const Item& a, const Item& b) { return beats(a, b); });
    list.resize(found);
  }
  return lists;
}

TopItems::Lists TopItems::among_unit_rows(const ServedTable& table, const Tensor& queries, Index count,
                                          const Exclusions& exclusions) {
  excluded_.assign(exclusions.ids);
  query_of_excluded_.assign(exclusions.queries);
  const auto block = [&](Extent rows) {
    if (table.units.view().present()) {
      return table.units.view().slice(rows.begin, rows.size());
    }
    const Tensor units = units_.resize(rows.size(), table.dim());
    table.decode(device_, nullptr, rows.begin, units);
    make_unit_rows(device_, units, nullptr, units);
    return units;
  };
  const auto strike_out = [&](Index first_row, const Tensor& scores) {
    for_each(device_, excluded_.size(),
             StrikeOut{table.packed.view(), excluded_.data(), query_of_excluded_.data(), first_row, scores});
  };
  return run({queries, count, table.rows(), table.ids.data(), block, strike_out});
}

TopItems::Lists TopItems::among(const Tensor& items, const Tensor& queries, Index count) {
  return run({queries, count, items.rows, nullptr, [&](Extent rows) {
                return items.slice(rows.begin, rows.size());
              }});
}

}  // namespace shoal
