#include <numeric>

#include "shoal/engine/ranker.h"
#include "shoal/framework/atomic.h"
#include "shoal/framework/gemm.h"
#include "shoal/layers/dense/row_norms.h"
#include "shoal/layers/loss/retrieval_head.h"

namespace shoal {
namespace {

// The columns of the matrix of targets, which the owner of each fills.
constexpr Index kScore = 0;
constexpr Index kFound = 1;

struct TakeQueries {
  Tensor encoded;
  Jagged jagged;
  Tensor queries;

  SHOAL_HOST_DEVICE void operator()(Index s, Index c) const {
    queries.set(s, c, encoded(jagged.offsets[s + 1] - 1, c));
  }
};

struct ScoreTargets {
  Tensor queries, rows;
  const std::int32_t* slots;
  Tensor targets;

  SHOAL_HOST_DEVICE void operator()(Index q, PackLanes lanes) const {
    const bool found = slots[q] != kNone;
    float score = 0;
    if (found) {
      score = inverse_length(rows, q, lanes) * dot_rows(queries, q, rows, q, lanes);
    }
    if (lanes.leader()) {
      targets.set(q, kScore, score);
      targets.set(q, kFound, found ? 1.0F : 0.0F);
    }
  }
};

struct StrikeOut {
  const std::int32_t* slots;
  const std::int32_t* query_of;
  Index first_slot;
  Tensor scores;

  SHOAL_HOST_DEVICE void operator()(Index i) const {
    const Index column = slots[i] - first_slot;
    if (slots[i] != kNone && column >= 0 && column < scores.cols) {
      scores.set(query_of[i], column, -INFINITY);
    }
  }
};

// A query's scores are cut into stripes, so that few queries still fill a GPU.
struct CountRivals {
  static constexpr Index kStripe = 1024;

  Tensor scores, targets;
  const std::int32_t* slots;  // Of the columns; kNone where no id lives.
  std::int32_t* rivals;

  SHOAL_HOST_DEVICE Index stripes() const { return ceil_div(scores.cols, kStripe); }

  SHOAL_HOST_DEVICE void operator()(Index stripe, Lanes lanes) const {
    const Index q = quotient(stripe, stripes());
    const Index first = (stripe - q * stripes()) * kStripe;
    const float* row = scores.row<float>(q);
    const float bar = targets(q, kScore);
    // Written so that a NaN is a rival too.
    const float count = lanes.sum(smaller(scores.cols - first, Index{kStripe}), [&](Index c) {
      const float is_live = slots[first + c] == kNone ? 0.0F : 1.0F;
      return row[first + c] < bar ? 0.0F : is_live;
    });
    if (lanes.leader() && count > 0) {
      atomic_add(rivals + q, static_cast<std::int32_t>(count));
    }
  }
};

}  // namespace

Ranker::Ranker(Device& device, Communicator& owners, std::unique_ptr<RankedRows> items, Index block_scores)
    : device_(device),
      owners_(owners),
      items_(std::move(items)),
      block_scores_(block_scores),
      queries_(device),
      target_rows_(device),
      targets_(device),
      units_(device),
      scores_(device),
      ids_(device),
      slots_(device),
      query_of_(device),
      rivals_(device) {}

std::vector<Index> Ranker::rank(const Tensor& encoded, const Jagged& jagged, Index first_query,
                                const Questions& questions) {
  const Index count = count_of(questions.targets);
  const Index dim = items_->dim();

  // A sum of zeros and one contribution gathers shares of any size.
  const Tensor queries = queries_.resize(count, dim);
  queries_.clear();
  for_each(device_, jagged.samples, dim,
           TakeQueries{encoded, jagged, queries.slice(first_query, jagged.samples)});
  owners_.all_reduce(queries.data, count * queries.stride, DType::f32, Reduction::sum);

  // The targets come first, and are struck out like the excluded ids.
  std::vector<Id> ids = questions.targets;
  ids.insert(ids.end(), questions.excluded.begin(), questions.excluded.end());
  std::vector<std::int32_t> query_of(count);
  std::iota(query_of.begin(), query_of.end(), 0);
  query_of.insert(query_of.end(), questions.query_of_excluded.begin(), questions.query_of_excluded.end());
  ids_.assign(ids);
  query_of_.assign(query_of);
  items_->find(ids_.data(), ids_.size(), slots_.resize(ids_.size()));

  const Tensor targets = targets_.resize_packed(count, 2);
  items_->gather(slots_.data(), target_rows_.resize(count, dim));
  for_packed_rows(device_, count, ScoreTargets{queries, target_rows_.view(), slots_.data(), targets});
  owners_.all_reduce(targets.data, 2 * count, DType::f32, Reduction::sum);

  rivals_.resize(count);
  rivals_.fill_bytes(0);
  const auto count_rivals = [&](Index first, const Tensor& rows, const std::int32_t* slots) {
    const Tensor units = units_.resize(rows.rows, dim);
    const Tensor scores = scores_.resize(count, rows.rows);
    make_unit_rows(device_, rows, nullptr, units);
    gemm(device_, queries, transposed(units), {scores});
    for_each(device_, ids_.size(), StrikeOut{slots_.data(), query_of_.data(), first, scores});
    const CountRivals counting{scores, targets, slots, rivals_.data()};
    for_rows(device_, count * counting.stripes(), counting);
  };
  items_->visit(ceil_div(block_scores_, larger(count, dim)), count_rivals);
  owners_.all_reduce(rivals_.data(), count, DType::i32, Reduction::sum);

  owners_.await();
  const std::vector<std::int32_t> rivals = rivals_.to_host();
  const std::vector<float> facts = read_tensor(device_, targets);
  std::vector<Index> ranks(count);
  for (Index q = 0; q < count; ++q) {
    ranks[q] = facts[2 * q + kFound] > 0 ? 1 + rivals[q] : kUnranked;
  }
  return ranks;
}

}  // namespace shoal
