// Distributed tensors in one process, element by element: what reshards and propagation are checked against.
#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <functional>
#include <map>
#include <numeric>

#include "shoal/framework/placement.h"
#include "shoal/framework/random.h"
#include "shoal/framework/shape.h"

namespace shoal::testing {

using Shape = std::vector<Index>;
using Pieces = std::map<int, std::vector<float>>;  // By rank.

constexpr Placement kReplicate = Placement::replicate();
constexpr Placement kRows = Placement::shard(0);
constexpr Placement kColumns = Placement::shard(1);
constexpr Placement kSum = Placement::partial();
constexpr Placement kAverage = Placement::partial(ReduceType::avg);
constexpr Placement kMax = Placement::partial(ReduceType::max);

inline ProcessMesh mesh_of(Shape shape, std::vector<int> ranks = {}) {
  if (ranks.empty()) {
    ranks.resize(element_count(shape));
    std::iota(ranks.begin(), ranks.end(), 0);
  }
  std::vector<std::string> names{"x", "y", "z"};
  names.resize(shape.size());
  return {std::move(shape), std::move(ranks), names};
}

inline Distribution random_distribution(RandomKey key, const ProcessMesh& mesh, int dims, ReduceType type) {
  std::vector<Placement> placements;
  for (int axis = 0; axis < mesh.ndim(); ++axis) {
    const auto choice = static_cast<int>(key.below(axis, dims + 2));
    placements.push_back(choice < dims    ? Placement::shard(choice)
                         : choice == dims ? Placement::partial(type)
                                          : Placement::replicate());
  }
  return {mesh, placements, dims};
}

// Where each element of a rank's piece is in the whole tensor.
inline std::vector<Index> places_of(const Distribution& distribution, const Shape& shape, int rank) {
  std::vector<Index> places{0};
  const std::vector<Extent> extents = distribution.local_extents(shape, rank);
  for (std::size_t dim = 0; dim < shape.size(); ++dim) {
    std::vector<Index> longer;
    for (const Index place : places) {
      for (Index i = extents[dim].begin; i < extents[dim].end; ++i) {
        longer.push_back(place * shape[dim] + i);
      }
    }
    places = longer;
  }
  return places;
}

// Which of the terms of a partial tensor a rank holds.
inline Index term_of(const Distribution& distribution, int rank) {
  Index term = 0;
  for (const int axis : distribution.partial_dims()) {
    term = term * distribution.mesh().shape()[axis] + distribution.mesh().coordinate(rank)[axis];
  }
  return term;
}

inline ReduceType reduce_type_of(const Distribution& distribution) {
  const Distribution::PartialStatus status = distribution.partial_status();
  return status.empty() ? ReduceType::sum : status.begin()->second;
}

// Small integers, which bf16 holds exactly, and their sums and products too.
inline std::vector<float> random_piece(RandomKey key, const Distribution& distribution, const Shape& shape,
                                       int rank) {
  const ReduceType type = reduce_type_of(distribution);
  std::vector<float> piece;
  for (const Index place : places_of(distribution, shape, rank)) {
    const auto draw = static_cast<float>(key.with(term_of(distribution, rank)).below(place, 19) - 9);
    if (type == ReduceType::any || type == ReduceType::all) {
      piece.push_back(draw > (type == ReduceType::any ? 4 : -5) ? 1 : 0);
    } else {
      piece.push_back(type == ReduceType::product ? (draw > 0 ? 2 : -1) : draw);
    }
  }
  return piece;
}

inline Pieces random_pieces(RandomKey key, const Distribution& distribution, const Shape& shape) {
  Pieces pieces;
  for (const int rank : distribution.mesh().process_ids()) {
    pieces[rank] = random_piece(key, distribution, shape, rank);
  }
  return pieces;
}

inline double reduce_terms(ReduceType type, const std::vector<double>& terms) {
  const double sum = std::accumulate(terms.begin(), terms.end(), 0.0);
  switch (type) {
    case ReduceType::sum:
      return sum;
    case ReduceType::avg:
      return sum / static_cast<double>(terms.size());
    case ReduceType::product:
      return std::accumulate(terms.begin(), terms.end(), 1.0, std::multiplies<>());
    case ReduceType::max:
    case ReduceType::any:
      return std::ranges::max(terms);
    default:
      return std::ranges::min(terms);
  }
}

// The tensor that the pieces stand for. Replicas that differ fail the test.
inline std::vector<double> gather(const Distribution& distribution, const Shape& shape,
                                  const Pieces& pieces) {
  std::vector<std::map<Index, float>> terms_by_place(element_count(shape));
  Index differing_replicas = 0;
  for (const int rank : distribution.mesh().process_ids()) {
    const std::vector<Index> places = places_of(distribution, shape, rank);
    const std::vector<float>& piece = pieces.at(rank);
    const Index term = term_of(distribution, rank);
    EXPECT_EQ(piece.size(), places.size()) << "rank " << rank;
    for (std::size_t i = 0; i < std::min(piece.size(), places.size()); ++i) {
      differing_replicas += terms_by_place[places[i]].try_emplace(term, piece[i]).first->second != piece[i];
    }
  }
  EXPECT_EQ(differing_replicas, 0);
  std::vector<double> whole;
  for (const std::map<Index, float>& numbered : terms_by_place) {
    std::vector<double> terms;
    for (const auto& [term, value] : numbered) {
      terms.push_back(value);
    }
    whole.push_back(terms.empty() ? std::nan("") : reduce_terms(reduce_type_of(distribution), terms));
  }
  return whole;
}

// The block of a whole tensor that a rank's piece covers.
inline std::vector<double> block_of(const std::vector<double>& whole, const Distribution& distribution,
                                    const Shape& shape, int rank) {
  std::vector<double> block;
  for (const Index place : places_of(distribution, shape, rank)) {
    block.push_back(whole[place]);
  }
  return block;
}

}  // namespace shoal::testing
