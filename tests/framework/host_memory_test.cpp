#include "shoal/framework/host_memory.h"

#include <gtest/gtest.h>

#include "support/scratch_folder.h"

namespace shoal::testing {
namespace {

constexpr Index kMiB = Index{1} << 20;

// A made-up machine with 400 MiB available.
class FreeHostMemory : public ::testing::Test {
 protected:
  FreeHostMemory() {
    write("proc/meminfo", "MemTotal: 999999 kB\nMemFree: 1024 kB\nMemAvailable:   409600 kB\n");
  }

  void write(const std::string& name, const std::string& text) const {
    std::filesystem::create_directories((root_.path() / name).parent_path());
    root_.write(name, text);
  }

  void limit_v2(const std::string& group, const std::string& limit, Index used) const {
    write("sys/fs/cgroup/" + group + "memory.max", limit + "\n");
    write("sys/fs/cgroup/" + group + "memory.stat",
          fmt::format("anon_thp 5\nanon {}\nfile {}\ninactive_anon 7\n", used, 90 * kMiB));
  }

  void limit_v1(const std::string& group, Index limit, Index used) const {
    write("sys/fs/cgroup/memory/" + group + "memory.limit_in_bytes", fmt::format("{}\n", limit));
    write("sys/fs/cgroup/memory/" + group + "memory.stat",
          fmt::format("cache {}\nrss 3\ntotal_rss_huge 5\ntotal_rss {}\n", 90 * kMiB, used));
  }

  Index free_bytes() const { return free_host_memory(root_.path()); }

  ScratchFolder root_;
};

TEST_F(FreeHostMemory, IsWhatTheSystemHasAvailable) {
  EXPECT_EQ(free_bytes(), 400 * kMiB);
}

TEST_F(FreeHostMemory, IsAllMemoryWhereNothingCanBeRead) {
  EXPECT_EQ(free_host_memory(root_.path() / "absent"), total_host_memory());
}

TEST_F(FreeHostMemory, IsWhatTheTightestGroupOfVersion2Leaves) {
  write("proc/self/cgroup", "0::/jobs/mine\n");
  limit_v2("jobs/mine/", "max", 10 * kMiB);
  EXPECT_EQ(free_bytes(), 400 * kMiB);
  limit_v2("jobs/mine/", std::to_string(200 * kMiB), 10 * kMiB);
  EXPECT_EQ(free_bytes(), 190 * kMiB);
  limit_v2("jobs/", std::to_string(300 * kMiB), 250 * kMiB);
  limit_v2("jobs/other/", "1", 0);
  EXPECT_EQ(free_bytes(), 50 * kMiB);
}

TEST_F(FreeHostMemory, IsWhatTheTightestGroupOfVersion1Leaves) {
  write("proc/self/cgroup", "5:cpu,cpuacct:/other\n4:memory:/jobs/mine\n0::/\n");
  limit_v1("other/", 1, 0);
  limit_v1("jobs/mine/", 9'223'372'036'854'771'712, 10 * kMiB);
  EXPECT_EQ(free_bytes(), 400 * kMiB);
  limit_v1("jobs/", 300 * kMiB, 250 * kMiB);
  EXPECT_EQ(free_bytes(), 50 * kMiB);
}

// There the group has the host's name for it, but its files are at the top.
TEST_F(FreeHostMemory, FindsTheLimitOfAContainer) {
  write("proc/self/cgroup", "4:memory:/docker/abc\n");
  limit_v1("", 100 * kMiB, 30 * kMiB);
  EXPECT_EQ(free_bytes(), 70 * kMiB);
}

TEST_F(FreeHostMemory, FollowsAGroupWithColonsInItsName) {
  write("proc/self/cgroup", "0::/system.slice/pod.slice:cri-containerd:abc\n");
  limit_v2("system.slice/pod.slice:cri-containerd:abc/", std::to_string(100 * kMiB), 30 * kMiB);
  EXPECT_EQ(free_bytes(), 70 * kMiB);
}

TEST_F(FreeHostMemory, IsNeverNegative) {
  write("proc/self/cgroup", "0::/\n");
  limit_v2("", std::to_string(100 * kMiB), 101 * kMiB);
  EXPECT_EQ(free_bytes(), 0);
}

}  // namespace
}  // namespace shoal::testing
