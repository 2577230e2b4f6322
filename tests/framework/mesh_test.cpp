#include "shoal/framework/mesh.h"

#include <gmock/gmock.h>

#include "framework/random_mesh.h"
#include "support/refusal.h"

namespace shoal {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using testing::refusal;

ProcessMesh two_by_three() {
  return {{2, 3}, {0, 1, 2, 3, 4, 5}, {"dp", "mp"}};
}

TEST(ProcessMesh, Prints) {
  EXPECT_EQ(two_by_three().to_string(), "{shape: [2,3], process_ids: [0,1,2,3,4,5], dim_names: [dp,mp]}");
}

TEST(ProcessMesh, CoordinatesAndGroupsComeFromPositions) {
  const ProcessMesh mesh({2, 3}, {9, 4, 7, 0, 8, 2}, {"dp", "mp"});
  EXPECT_THAT(mesh.coordinate(0), ElementsAre(1, 0));
  EXPECT_THAT(mesh.coordinate(7), ElementsAre(0, 2));
  EXPECT_THAT(mesh.group(2, mesh.axis("dp")), ElementsAre(7, 2));
  EXPECT_THAT(mesh.group(2, mesh.axis("mp")), ElementsAre(0, 8, 2));
  EXPECT_TRUE(mesh.contains(9));
  EXPECT_FALSE(mesh.contains(1));
}

TEST(ProcessMesh, EqualityIgnoresNamesOnly) {
  EXPECT_EQ(two_by_three(), ProcessMesh({2, 3}, {0, 1, 2, 3, 4, 5}, {"x", "y"}));
  EXPECT_NE(two_by_three(), ProcessMesh({3, 2}, {0, 1, 2, 3, 4, 5}, {"dp", "mp"}));
  EXPECT_NE(two_by_three(), ProcessMesh({2, 3}, {1, 0, 2, 3, 4, 5}, {"dp", "mp"}));
}

TEST(ProcessMesh, SubMeshesLoseTheSlicedAxis) {
  const std::vector<ProcessMesh> rows = two_by_three().sub_meshes();
  ASSERT_EQ(rows.size(), 2);
  EXPECT_EQ(rows[0].to_string(), "{shape: [3], process_ids: [0,1,2], dim_names: [mp]}");
  EXPECT_EQ(rows[1].to_string(), "{shape: [3], process_ids: [3,4,5], dim_names: [mp]}");
  EXPECT_EQ(two_by_three().sub_meshes(1).at(2).to_string(),
            "{shape: [2], process_ids: [2,5], dim_names: [dp]}");
  EXPECT_EQ(rows[1].sub_meshes().at(1).to_string(), "{shape: [1], process_ids: [4], dim_names: [mp]}");
}

TEST(ProcessMesh, RefusesABadDescription) {
  const auto refusal_of = [](std::vector<Index> shape, std::vector<int> ranks,
                             std::vector<std::string> names) {
    return refusal([&] { return ProcessMesh(shape, ranks, names); });
  };
  EXPECT_THAT(refusal_of({}, {0}, {}), HasSubstr("at least one axis"));
  EXPECT_THAT(refusal_of({0}, {}, {"x"}), HasSubstr("at least 1, found 0"));
  EXPECT_THAT(refusal_of({2}, {0, 1, 2}, {"x"}), HasSubstr("shape [2] cannot hold 3 ranks"));
  EXPECT_THAT(refusal_of({Index{1} << 32, Index{1} << 32}, {}, {"x", "y"}), HasSubstr("cannot hold 0 ranks"));
  EXPECT_THAT(refusal_of({2}, {0, 1}, {"x", "y"}), HasSubstr("cannot have 2 names"));
  EXPECT_THAT(refusal_of({2}, {0, -1}, {"x"}), HasSubstr("found -1"));
  EXPECT_THAT(refusal_of({3}, {1, 0, 1}, {"x"}), HasSubstr("rank 1 is in the mesh twice"));
  EXPECT_THAT(refusal_of({1, 1}, {0}, {"x", "x"}), HasSubstr("named 'x'"));
}

TEST(ProcessMesh, RefusesWhatItDoesNotHave) {
  EXPECT_EQ(refusal([] { two_by_three().axis("pp"); }), "the mesh has no axis 'pp'; expected one of: dp, mp");
  EXPECT_EQ(refusal([] { two_by_three().coordinate(6); }), "rank 6 is not in the mesh");
  EXPECT_THAT(refusal([] { two_by_three().group(0, 2); }), HasSubstr("no axis 2"));
  EXPECT_THAT(refusal([] { two_by_three().sub_meshes(-1); }), HasSubstr("no axis -1"));
}

TEST(ProcessMesh, GroupsAndSubMeshesAgreeWithCoordinates) {
  for (int trial = 0; trial < 100; ++trial) {
    const ProcessMesh mesh = testing::random_mesh(RandomKey(1).with(trial));
    SCOPED_TRACE(mesh.to_string());
    for (int axis = 0; axis < mesh.ndim(); ++axis) {
      const std::vector<ProcessMesh> slices = mesh.sub_meshes(axis);
      for (const int rank : mesh.process_ids()) {
        const std::vector<int> group = mesh.group(rank, axis);
        ASSERT_EQ(count_of(group), mesh.shape()[axis]);
        for (Index along = 0; along < count_of(group); ++along) {
          std::vector<Index> expected = mesh.coordinate(rank);
          expected[axis] = along;
          EXPECT_EQ(mesh.coordinate(group[along]), expected);
          EXPECT_EQ(slices.at(along).coordinate(group[along]), slices.at(0).coordinate(group[0]));
        }
      }
    }
  }
}

}  // namespace
}  // namespace shoal
