#include "shoal/comm/cores.h"

#include <fmt/format.h>
#include <gmock/gmock.h>
#include <omp.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <cstring>

#include "shoal/comm/cpu_binding.h"
#include "shoal/framework/error.h"
#include "support/world.h"

namespace shoal {
namespace {

using ::testing::ElementsAre;
using ::testing::StartsWith;
using ::testing::UnorderedElementsAre;

struct Claim {
  CpuSet before;
  CpuSet after;
  int threads = 0;
};

// Of every rank of the node. Leaves the binding as it was.
std::vector<Claim> claim_on_all_ranks() {
  Communicator& node = testing::world().node();
  Claim claim{.before = affinity_of(0)};
  claim.threads = claim_cores(node.rank(), node.size());
  claim.after = affinity_of(0);
  set_process_affinity(claim.before);
  return all_gather(node, claim);
}

TEST(DistributedCores, RanksUseAllCpusAndOversubscribeNone) {
  if (std::getenv("OMP_NUM_THREADS") != nullptr || omp_get_num_places() > 0 || read_cpu_topology().quota) {
    GTEST_SKIP() << "OpenMP's variables or a CPU quota decide the threads here";
  }
  const CpuSet allowed = affinity_of(testing::world().launched() ? getppid() : 0);
  const std::vector<Claim> claims = claim_on_all_ranks();
  const bool crowded = claims.size() > allowed.count();
  CpuSet used;
  for (const Claim& claim : claims) {
    EXPECT_EQ(claim.threads, crowded ? 1 : claim.after.count());
    EXPECT_TRUE(crowded ? claim.after == allowed : (claim.after & used).none());
    used |= claim.after;
  }
  EXPECT_TRUE(used == allowed);
}

std::vector<int> ids_of(const CpuSet& cpus) {
  std::vector<int> ids;
  for (int id = 0; id < kMostCpus; ++id) {
    if (cpus[id]) {
      ids.push_back(id);
    }
  }
  return ids;
}

// The program that the tests below launch.
TEST(CoresProbe, DISABLED_Report) {
  for (const Claim& claim : claim_on_all_ranks()) {
    EXPECT_GE(claim.threads, 1);
    if (testing::world().all().rank() == 0) {
      fmt::print("claim: {} on {}\n", claim.threads, fmt::join(ids_of(claim.after), ","));
    }
  }
}

std::vector<std::string> output_of(const std::string& command) {
  FILE* pipe = popen(command.c_str(), "r");
  ensure(pipe != nullptr, "cannot run {}", command);
  std::vector<std::string> lines;
  std::array<char, 4096> line{};
  while (std::fgets(line.data(), line.size(), pipe) != nullptr) {
    lines.emplace_back(line.data(), std::strcspn(line.data(), "\r\n"));
  }
  pclose(pipe);
  return lines;
}

class CoresUnderMpirun : public ::testing::Test {
 protected:
  void SetUp() override {
    const std::vector<int> cpus = ids_of(affinity_of(0));
    if (testing::world().launched() || cpus.size() < 2 || read_cpu_topology().quota.value_or(2) < 2 ||
        output_of("mpirun --version 2>&1 | grep 'Open MPI'").empty()) {
      GTEST_SKIP() << "needs two CPUs, and to start Open MPI's mpirun itself";
    }
    first_ = std::to_string(cpus[0]);
    second_ = std::to_string(cpus[1]);
    both_ = first_ + "," + second_;
  }

  // "THREADS on CPUS" for each rank that `launch` starts when it is confined to `cpus`.
  static std::vector<std::string> claims(std::string_view cpus, std::string_view launch) {
    constexpr std::string_view kEnvironment =
        "env -u OMP_NUM_THREADS -u OMP_PLACES -u OMP_PROC_BIND OMPI_ALLOW_RUN_AS_ROOT=1 "
        "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_rmaps_base_oversubscribe=1 OMPI_MCA_btl=self,vader "
        "OMPI_MCA_oob_tcp_if_include=lo";
    return output_of(fmt::format(
        "{} taskset -c {} {} /proc/{}/exe --gtest_also_run_disabled_tests --gtest_filter='CoresProbe.*' "
        "</dev/null | sed -n 's/^claim: //p'",
        kEnvironment, cpus, launch, getpid()));
  }

  std::string first_;
  std::string second_;
  std::string both_;
};

TEST_F(CoresUnderMpirun, TheDefaultBindingIsWidened) {
  EXPECT_THAT(claims(both_, "mpirun -n 1"), ElementsAre("2 on " + both_));
  EXPECT_THAT(claims(both_, "mpirun -n 2"), UnorderedElementsAre("1 on " + first_, "1 on " + second_));
}

TEST_F(CoresUnderMpirun, TheLaunchersMaskIsFoundThroughAShell) {
  const std::string launch = R"(mpirun -n 2 sh -c '"$@"; exit' wrapper)";
  EXPECT_THAT(claims(second_, launch), ElementsAre("1 on " + second_, "1 on " + second_));
}

TEST_F(CoresUnderMpirun, BindToNoneStillDividesTheThreads) {
  EXPECT_THAT(claims(both_, "mpirun -n 2 --bind-to none"), ElementsAre("1 on " + both_, "1 on " + both_));
}

TEST_F(CoresUnderMpirun, AChosenBindingIsKept) {
  EXPECT_THAT(claims(both_, "mpirun -n 1 --bind-to hwthread"), ElementsAre(StartsWith("1 on ")));
  EXPECT_THAT(claims(both_, "mpirun -n 1 --use-hwthread-cpus --map-by slot:PE=1"),
              ElementsAre(StartsWith("1 on ")));
  const std::string wrapper = fmt::format(R"(mpirun -n 1 sh -c 'taskset -c {} "$@"; exit' wrapper)", second_);
  EXPECT_THAT(claims(both_, wrapper), ElementsAre("1 on " + second_));
}

TEST_F(CoresUnderMpirun, OmpNumThreadsSetsTheThreadsButNotTheCpus) {
  EXPECT_THAT(claims(both_, "env OMP_NUM_THREADS=3,1 mpirun -n 1"), ElementsAre("3 on " + both_));
}

TEST_F(CoresUnderMpirun, WithoutALauncherTheMaskIsKept) {
  EXPECT_THAT(claims(second_, ""), ElementsAre("1 on " + second_));
  EXPECT_THAT(claims(both_, ""), ElementsAre("2 on " + both_));
  EXPECT_THAT(claims(both_, "env OMP_PLACES=threads"), ElementsAre(StartsWith("2 on ")));
}

}  // namespace
}  // namespace shoal
