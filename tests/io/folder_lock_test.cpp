#include "shoal/io/folder_lock.h"

#include <fstream>

#include "io/checkpoint_fixture.h"

namespace shoal::testing {
namespace {

class FolderLocks : public ::testing::Test {
 protected:
  void leave_lock(int beats) const {
    std::fstream(file, std::ios::out | (beats > 0 ? std::ios::in : std::ios::trunc))
        << "far-host other-boot 7 123 0\n"
        << beats << '\n';
  }

  ScratchFolder scratch;
  std::filesystem::path file = FolderLock::file_in(scratch.path());
};

TEST_F(FolderLocks, AnOwnerOnThisHostKeepsOthersOutUntilItIsDone) {
  {
    FolderLock lock(scratch.path());
    EXPECT_THAT([&] { const FolderLock second(scratch.path()); }, throws_naming("another job", "process"));
    lock.ensure_held();
  }
  EXPECT_FALSE(std::filesystem::exists(file));
}

TEST_F(FolderLocks, AnOwnerElsewhereKeepsItForAsLongAsItBeats) {
  leave_lock(0);
  {
    const Ticker heart(std::chrono::milliseconds(5), [this, beats = 0]() mutable { leave_lock(++beats); });
    EXPECT_THAT([&] { const FolderLock lock(scratch.path(), 60); }, throws_naming("process 7 on far-host"));
  }
  FolderLock(scratch.path(), 0.1).ensure_held();
}

TEST_F(FolderLocks, AnOwnerThatWasTakenOverFindsOutAndLeavesTheNewLock) {
  {
    FolderLock lock(scratch.path());
    leave_lock(0);
    EXPECT_THROW(lock.ensure_held(), Error);
    EXPECT_TRUE(lock.is_lost());
  }
  EXPECT_TRUE(std::filesystem::exists(file));
}

}  // namespace
}  // namespace shoal::testing
