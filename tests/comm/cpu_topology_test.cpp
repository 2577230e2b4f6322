#include "shoal/comm/cpu_topology.h"

#include <gmock/gmock.h>

#include "support/scratch_folder.h"

namespace shoal {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;

class ReadCpuTopology : public ::testing::Test {
 protected:
  void write(const std::string& name, std::string_view text) const {
    std::filesystem::create_directories((root_.path() / name).parent_path());
    root_.write(name, text);
  }

  void write_cpu(int id, std::string_view package, int node, std::string_view siblings) const {
    const std::string folder = fmt::format("sys/devices/system/cpu/cpu{}/", id);
    write(folder + "topology/physical_package_id", package);
    write(folder + "topology/thread_siblings_list", siblings);
    write(fmt::format("{}node{}/cpulist", folder, node), "");
  }

  CpuTopology read() const { return read_cpu_topology(root_.path()); }

  testing::ScratchFolder root_;
};

TEST_F(ReadCpuTopology, FindsPackagesNodesAndCores) {
  write_cpu(0, "1\n", 2, "0,10\n");
  write_cpu(10, "1\n", 2, "0,10\n");
  write_cpu(2, "-1\n", 0, "2-3\n");
  write_cpu(3, "-1\n", 0, "2-3\n");
  write("sys/devices/system/cpu/cpu4/online", "0\n");
  write("sys/devices/system/cpu/cpufreq/boost", "1\n");
  EXPECT_THAT(read().cpus, ElementsAre(Cpu{-1, 0, 2, 2}, Cpu{-1, 0, 2, 3}, Cpu{0, 0, 4, 4}, Cpu{1, 2, 0, 0},
                                       Cpu{1, 2, 0, 10}));
}

TEST_F(ReadCpuTopology, TakesASystemThatShowsNothing) {
  EXPECT_THAT(read().cpus, IsEmpty());
  EXPECT_EQ(read().quota, std::nullopt);
}

TEST_F(ReadCpuTopology, TakesTheTightestQuotaOnTheWayToItsCgroup) {
  write("proc/self/cgroup", "0::/pod/job/step\n");
  write("sys/fs/cgroup/pod/job/step/cpu.max", "max 100000\n");
  EXPECT_EQ(read().quota, std::nullopt);
  write("sys/fs/cgroup/pod/job/cpu.max", "800000 100000\n");
  write("sys/fs/cgroup/pod/cpu.max", "250000 100000\n");
  EXPECT_EQ(read().quota, 2.5);
}

TEST_F(ReadCpuTopology, FindsAVersionOneQuotaInsideAContainer) {
  write("proc/self/cgroup", "3:cpuset:/other\n2:cpu,cpuacct:/docker/abc\n0::/\n");
  write("sys/fs/cgroup/cpu/cpu.cfs_period_us", "50000\n");
  write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n");
  EXPECT_EQ(read().quota, std::nullopt);
  write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "200000\n");
  EXPECT_EQ(read().quota, 4.0);
}

}  // namespace
}  // namespace shoal
