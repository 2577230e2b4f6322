// Finding checkpoints, and saving into whatever a kill, a copy or a user has left.
#include "io/checkpoint_fixture.h"

namespace shoal::testing {
namespace {

namespace fs = std::filesystem;
using ::testing::ElementsAre;

class DistributedCheckpointFolder : public CheckpointFixture {
 protected:
  void point_latest_at(const std::string& name) {
    on_rank_zero([&] {
      fs::remove(folder / "latest");
      fs::create_directory_symlink(name, folder / "latest");
    });
  }
};

TEST_F(DistributedCheckpointFolder, EveryWayToNameACheckpointGivesItsStepFolder) {
  const fs::path older = save(9);
  const fs::path newer = save(10);
  EXPECT_EQ(fs::read_symlink(folder / "latest"), "step-10");
  for (const fs::path& path : {run, run / "", folder, folder / "latest", folder / "latest/checkpoint.h5"}) {
    EXPECT_EQ(find_checkpoint(path), newer) << path;
  }
  EXPECT_EQ(find_checkpoint(older), older);
  EXPECT_EQ(find_checkpoint(fs::relative(older / "checkpoint.h5")), older);
}

TEST_F(DistributedCheckpointFolder, NothingIsFoundWhereThereIsNoCheckpoint) {
  EXPECT_EQ(find_checkpoint(run), "");
  EXPECT_EQ(find_checkpoint(scratch.write("model.h5", "")), "");
  save(1);
  on_rank_zero([&] {
    fs::remove(folder / "latest");
    fs::rename(folder / "step-1", folder / ".tmp-step-1");
  });
  EXPECT_EQ(find_checkpoint(run), "");
}

TEST_F(DistributedCheckpointFolder, WithoutLatestTheHighestWholeStepIsFound) {
  save(9);
  save(10);
  save(11);
  point_latest_at("step-12");
  EXPECT_EQ(find_checkpoint(run), folder / "step-11");
  on_rank_zero([&] {
    fs::remove(folder / "latest");
    fs::remove(folder / "step-11" / last_shard(11));
  });
  EXPECT_EQ(find_checkpoint(run), folder / "step-10");
}

TEST_F(DistributedCheckpointFolder, ARunWithOnlyDamagedStepsIsNotTakenForANewOne) {
  save(1);
  on_rank_zero([&] {
    fs::remove(folder / "latest");
    fs::remove(folder / "step-1" / last_shard(1));
  });
  EXPECT_THAT([&] { CheckpointReader(find_checkpoint(run)); }, throws_naming(last_shard(1)));
}

TEST_F(DistributedCheckpointFolder, AStepPastLatestIsReplacedWhole) {
  save(1);
  save(2);
  point_latest_at("step-1");
  scratch.write("run/checkpoints/step-2/step-2-rank-9.h5", "from more ranks");
  EXPECT_EQ(find_checkpoint(run), folder / "step-1");
  save(2, 7);
  expect_latest(2, 7);
  EXPECT_EQ(count_of(names_in(folder / "step-2")), all.size() + 1);
  EXPECT_THAT(names_in(folder), ElementsAre("latest", "step-1", "step-2"));
}

TEST_F(DistributedCheckpointFolder, TheLatestStepCanBeSavedAgain) {
  save(1);
  save(1, 7);
  expect_latest(1, 7);
  EXPECT_THAT(names_in(folder), ElementsAre("latest", "step-1"));
}

TEST_F(DistributedCheckpointFolder, LeftoversGoButNotWhileLatestRestsOnOne) {
  save(1);
  on_rank_zero([&] {
    fs::rename(folder / "step-1", folder / ".tmp-twin");
    fs::create_directory_symlink(".tmp-twin", folder / ".tmp-latest");
    fs::create_directories(folder / ".tmp-step-2/part");
    fs::create_directories(folder / "notes");
  });
  point_latest_at(".tmp-twin");

  const auto failing_save = [&] {
    write_checkpoint(all, folder, {.step = 2}, {{"short", {1}, {}, {}}}, {});
  };
  EXPECT_THAT(failing_save, throws_naming<Error>("short"));
  expect_latest(1);
  save(2);
  expect_latest(2);
  EXPECT_THAT(names_in(folder), ElementsAre("latest", "notes", "step-2"));
}

TEST_F(DistributedCheckpointFolder, ACopyThatMadeLatestAFolderResumesAndKeepsIt) {
  save(1);
  on_rank_zero([&] {
    fs::remove(folder / "latest");
    fs::rename(folder / "step-1", folder / "latest");
  });
  EXPECT_EQ(find_checkpoint(run), folder / "latest");
  save(2);
  expect_latest(2);
  EXPECT_EQ(CheckpointReader(folder / "before-step-2").state().step, 1);
}

}  // namespace
}  // namespace shoal::testing
