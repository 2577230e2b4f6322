#include "shoal/framework/placement.h"

#include <gmock/gmock.h>

#include "framework/random_mesh.h"
#include "support/pieces.h"
#include "support/refusal.h"

namespace shoal::testing {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Pair;

ProcessMesh square() {
  return mesh_of({2, 2});
}

Distribution mapped(const std::vector<int>& mapping, const Distribution::PartialStatus& partial = {}) {
  return Distribution::from_dims_mapping(square(), mapping, partial);
}

std::vector<Index> piece_sizes(Index n, Index parts) {
  std::vector<Index> sizes(parts);
  for (Index coordinate = 0; coordinate < parts; ++coordinate) {
    sizes[coordinate] = shard_extent(n, parts, coordinate).size();
  }
  return sizes;
}

TEST(ShardExtent, TheLastPiecesAreShortOrEmpty) {
  EXPECT_THAT(piece_sizes(10, 4), ElementsAre(3, 3, 3, 1));
  EXPECT_THAT(piece_sizes(9, 4), ElementsAre(3, 3, 3, 0));
  EXPECT_THAT(piece_sizes(5, 4), ElementsAre(2, 2, 1, 0));
  EXPECT_THAT(piece_sizes(2, 4), ElementsAre(1, 1, 0, 0));
  EXPECT_THAT(piece_sizes(0, 4), ElementsAre(0, 0, 0, 0));
  EXPECT_EQ(shard_extent(5, 4, 3), (Extent{5, 5}));
  EXPECT_THAT(refusal([] { shard_extent(5, 4, 4); }), HasSubstr("no piece 4 of 4"));
}

TEST(Distribution, ConvertsBetweenMappingsAndPlacements) {
  EXPECT_THAT(mapped({-1, 0}).placements(), ElementsAre(kColumns, kReplicate));
  EXPECT_THAT(mapped({1, 0}).placements(), ElementsAre(kColumns, kRows));
  EXPECT_THAT(mapped({0, -1}, {{1, ReduceType::sum}}).placements(), ElementsAre(kRows, kSum));
  EXPECT_EQ(mapped({-1, -1}), Distribution::replicated(square(), 2));
  EXPECT_NE(mapped({0, 1}), mapped({1, 0}));

  const Distribution distribution(square(), {Placement::partial(ReduceType::max), kColumns}, 3);
  EXPECT_THAT(distribution.dims_mapping(), ElementsAre(-1, 1, -1));
  EXPECT_THAT(distribution.partial_status(), ElementsAre(Pair(0, ReduceType::max)));
  EXPECT_THAT(distribution.partial_dims(), ElementsAre(0));
}

TEST(Distribution, Prints) {
  EXPECT_EQ(mapped({0, -1}, {{1, ReduceType::sum}}).to_string(),
            "mesh_shape:[2,2],process_ids:[0,1,2,3],dims_mappings:[0,-1], partial(1,SUM), "
            "placements:[Shard(dim=0), Partial(reduce_type=SUM)]");
  EXPECT_EQ(mapped({-1, 0}).to_string(),
            "mesh_shape:[2,2],process_ids:[0,1,2,3],dims_mappings:[-1,0], "
            "placements:[Shard(dim=1), Replicate()]");
  EXPECT_THAT(mapped({}, {{1, ReduceType::avg}, {0, ReduceType::avg}}).to_string(),
              HasSubstr("dims_mappings:[], partial(0,AVG),partial(1,AVG), placements:"));
}

TEST(Distribution, ANestedSplitCutsThePieceLeftSoFar) {
  const Distribution nested(square(), {kRows, kRows}, 1);
  const std::vector<Index> shape = {5};
  EXPECT_THAT(nested.dims_mapping(), ElementsAre(0));
  EXPECT_THAT(nested.local_extents(shape, 0), ElementsAre(Extent{0, 2}));
  EXPECT_THAT(nested.local_extents(shape, 1), ElementsAre(Extent{2, 3}));
  EXPECT_THAT(nested.local_extents(shape, 2), ElementsAre(Extent{3, 4}));
  EXPECT_THAT(nested.local_extents(shape, 3), ElementsAre(Extent{4, 5}));
}

TEST(Distribution, LocalShapesFollowPositionsNotRankNumbers) {
  const ProcessMesh mesh({2, 3}, {5, 4, 3, 2, 1, 0}, {"x", "y"});
  const std::vector<Index> shape = {5, 7};
  EXPECT_THAT(Distribution(mesh, {kRows, kColumns}, 2).local_shape(shape, 5), ElementsAre(3, 3));
  EXPECT_THAT(Distribution(mesh, {kRows, kColumns}, 2).local_shape(shape, 0), ElementsAre(2, 1));
  EXPECT_THAT(Distribution(mesh, {kSum, kReplicate}, 2).local_shape(shape, 0), ElementsAre(5, 7));
}

TEST(Distribution, RefusesImpossibleLayouts) {
  const auto refusal_of = [](std::vector<Placement> placements) {
    return refusal([&] { return Distribution(square(), placements, 1); });
  };
  EXPECT_THAT(refusal_of({kRows}), HasSubstr("2 axes cannot take 1 placements"));
  EXPECT_THAT(refusal_of({kRows, kColumns}), HasSubstr("no dim 1"));
  EXPECT_THAT(refusal_of({kRows, Placement::shard(-1)}), HasSubstr("no dim -1"));
  EXPECT_THAT(refusal_of({kSum, Placement::partial(ReduceType::min)}), HasSubstr("both SUM and MIN"));
  EXPECT_EQ(refusal([] { mapped({0, 0}); }), "axis 0 cannot be both Shard(dim=0) and Shard(dim=1)");
  EXPECT_THAT(refusal([] { mapped({1}, {{1, ReduceType::sum}}); }), HasSubstr("axis 1 cannot be both"));
  EXPECT_THAT(refusal([] { mapped({2}); }), HasSubstr("no axis 2"));
  EXPECT_THAT(refusal([] { mapped({-2}); }), HasSubstr("no axis -2"));
  EXPECT_THAT(refusal([] { mapped({0}).local_shape(std::vector<Index>{4, 4}, 0); }),
              HasSubstr("does not fit"));
  EXPECT_THAT(refusal([] { mapped({0}).local_shape(std::vector<Index>{-1}, 0); }),
              HasSubstr("unknown extent"));
}

// How many ranks hold each element of a matrix.
std::vector<Index> count_holders(const Distribution& distribution, const std::vector<Index>& shape) {
  std::vector<Index> holders(shape[0] * shape[1]);
  for (const int rank : distribution.mesh().process_ids()) {
    const std::vector<Extent> block = distribution.local_extents(shape, rank);
    for (Index row = block[0].begin; row < block[0].end; ++row) {
      for (Index column = block[1].begin; column < block[1].end; ++column) {
        ++holders.at(row * shape[1] + column);
      }
    }
  }
  return holders;
}

TEST(Distribution, EveryElementIsHeldOnceForEachCopy) {
  const std::vector<Placement> choices = {kReplicate, kRows, kColumns, kSum};
  for (int trial = 0; trial < 500; ++trial) {
    const RandomKey key = RandomKey(2).with(trial);
    const ProcessMesh mesh = random_mesh(key.with("mesh"));
    std::vector<Placement> placements;
    Index copies = 1;
    for (int axis = 0; axis < mesh.ndim(); ++axis) {
      placements.push_back(choices[key.with("placement").below(axis, count_of(choices))]);
      copies *= placements.back().is_shard() ? 1 : mesh.shape()[axis];
    }
    const Distribution distribution(mesh, placements, 2);
    SCOPED_TRACE(distribution.to_string());
    EXPECT_THAT(count_holders(distribution, {key.below(0, 8), key.below(1, 8)}), Each(copies));

    const bool nested = std::count(placements.begin(), placements.end(), kRows) > 1 ||
                        std::count(placements.begin(), placements.end(), kColumns) > 1;
    const Distribution rebuilt =
        Distribution::from_dims_mapping(mesh, distribution.dims_mapping(), distribution.partial_status());
    EXPECT_EQ(rebuilt == distribution, !nested);
  }
}

}  // namespace
}  // namespace shoal::testing
