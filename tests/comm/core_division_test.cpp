#include "shoal/comm/core_division.h"

#include <gmock/gmock.h>

#include <map>

#include "shoal/framework/random.h"

namespace shoal {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;
using Ids = std::vector<int>;

// Numbered as many servers are: cores alternate between the packages, and second threads come last.
CpuTopology machine(int packages, int cores, int threads_per_core) {
  CpuTopology topology;
  for (int id = 0; id < cores * threads_per_core; ++id) {
    const int core = id % cores;
    topology.cpus.push_back({.package = core % packages, .core = core, .id = id});
  }
  return topology;
}

CpuSet set_of(const Ids& ids) {
  CpuSet cpus;
  for (const int id : ids) {
    cpus.set(id);
  }
  return cpus;
}

CpuSet first_cpus(int count) {
  return CpuSet().set() >> (kMostCpus - count);
}

std::vector<RankBinding> plain_mpirun(int ranks, const CpuSet& launcher) {
  return std::vector<RankBinding>(ranks, {set_of({0}), launcher});
}

std::vector<RankBinding> bound_to(const std::vector<Ids>& cpus_of_ranks) {
  std::vector<RankBinding> bindings;
  bindings.reserve(cpus_of_ranks.size());
  for (const Ids& ids : cpus_of_ranks) {
    bindings.push_back({.current = set_of(ids)});
  }
  return bindings;
}

struct Division {
  std::vector<Ids> cpus;
  std::vector<int> threads;
};

Division divide(const CpuTopology& topology, const std::vector<RankBinding>& bindings) {
  Division division;
  for (int rank = 0; rank < count_of(bindings); ++rank) {
    const CoreShare share = divide_cores(topology, bindings, rank);
    division.threads.push_back(share.threads);
    Ids& ids = division.cpus.emplace_back();
    for (int id = 0; id < kMostCpus; ++id) {
      if (share.cpus[id]) {
        ids.push_back(id);
      }
    }
  }
  return division;
}

TEST(DivideCores, RanksGetWholeCoresPackageByPackage) {
  const CpuTopology topology = machine(2, 4, 2);
  EXPECT_THAT(divide(topology, plain_mpirun(1, first_cpus(8))).threads, ElementsAre(8));
  EXPECT_THAT(divide(topology, plain_mpirun(2, first_cpus(8))).cpus,
              ElementsAre(Ids{0, 2, 4, 6}, Ids{1, 3, 5, 7}));
  const Division uneven = divide(topology, plain_mpirun(3, first_cpus(8)));
  EXPECT_THAT(uneven.cpus, ElementsAre(Ids{0, 2, 4, 6}, Ids{1, 5}, Ids{3, 7}));
  EXPECT_THAT(uneven.threads, ElementsAre(4, 2, 2));
}

TEST(DivideCores, NumaNodesStayTogetherInsideAPackage) {
  const CpuTopology topology = {{{0, 0, 0, 0}, {0, 1, 1, 1}, {0, 0, 2, 2}, {0, 1, 3, 3}}};
  EXPECT_THAT(divide(topology, plain_mpirun(2, first_cpus(4))).cpus, ElementsAre(Ids{0, 2}, Ids{1, 3}));
}

TEST(DivideCores, MoreRanksThanCoresGetHardwareThreads) {
  EXPECT_THAT(divide(machine(1, 2, 2), plain_mpirun(3, first_cpus(4))).cpus,
              ElementsAre(Ids{0, 2}, Ids{1}, Ids{3}));
}

TEST(DivideCores, MoreRanksThanCpusRunOneThreadUnpinned) {
  const Division division = divide(machine(1, 8, 1), plain_mpirun(3, set_of({4, 5})));
  EXPECT_THAT(division.cpus, Each(Ids{4, 5}));
  EXPECT_THAT(division.threads, Each(1));
}

TEST(DivideCores, WorksWithoutATopology) {
  EXPECT_THAT(divide({}, plain_mpirun(2, set_of({3, 4, 5000}))).cpus, ElementsAre(Ids{3, 4}, Ids{5000}));
}

TEST(DivideCores, ChosenBindingsAreKeptAndSharedCpusDivided) {
  const CpuTopology topology = machine(1, 8, 1);
  const std::vector<Ids> sockets = {{0, 1, 2, 3}, {4, 5, 6, 7}, {0, 1, 2, 3}};
  EXPECT_EQ(divide(topology, bound_to(sockets)).cpus, sockets);
  EXPECT_THAT(divide(topology, bound_to(sockets)).threads, ElementsAre(2, 4, 2));
  EXPECT_THAT(divide(topology, bound_to({{0, 1, 2, 3, 4, 5}, {6, 7}})).threads, ElementsAre(6, 2));
  EXPECT_THAT(divide(topology, bound_to({{0, 1, 2}, {0, 1, 2}})).threads, ElementsAre(2, 1));
}

TEST(DivideCores, OneChosenBindingKeepsEveryRankInPlace) {
  const std::vector<RankBinding> bindings = {{set_of({0}), first_cpus(8)}, {.current = set_of({2, 3})}};
  EXPECT_THAT(divide(machine(1, 8, 1), bindings).cpus, ElementsAre(Ids{0}, Ids{2, 3}));
}

TEST(DivideCores, AQuotaCapsTheThreadsOfTheWholeNode) {
  CpuTopology topology = machine(1, 16, 1);
  topology.quota = 5.5;
  EXPECT_THAT(divide(topology, plain_mpirun(2, first_cpus(16))).threads, ElementsAre(3, 2));
  topology.quota = 0.5;
  EXPECT_THAT(divide(topology, plain_mpirun(2, first_cpus(16))).threads, ElementsAre(1, 1));
}

TEST(DivideCores, EveryAllowedCpuGoesToExactlyOneRank) {
  for (int trial = 0; trial < 200; ++trial) {
    SCOPED_TRACE(trial);
    const RandomKey key = RandomKey(4).with(trial);
    const auto up_to = [&](std::string_view what, std::size_t most) {
      return 1 + static_cast<int>(key.with(what).below(0, static_cast<Index>(most)));
    };
    const CpuTopology topology = machine(up_to("packages", 4), up_to("cores", 24), up_to("threads", 4));
    CpuSet allowed = set_of({0});
    CpuSet cores;
    for (const Cpu& cpu : topology.cpus) {
      if (allowed[cpu.id] || key.with("allowed").below(cpu.id, 4) != 0) {
        allowed.set(cpu.id);
        cores.set(cpu.core);
      }
    }

    const int ranks = up_to("ranks", allowed.count());
    const Division division = divide(topology, plain_mpirun(ranks, allowed));
    CpuSet taken;
    std::map<int, int> owner_of_core;
    for (int rank = 0; rank < ranks; ++rank) {
      EXPECT_EQ(division.threads[rank], count_of(division.cpus[rank]));
      for (const int id : division.cpus[rank]) {
        EXPECT_FALSE(taken[id]);
        taken.set(id);
        const int owner = owner_of_core.emplace(topology.cpus[id].core, rank).first->second;
        EXPECT_TRUE(owner == rank || ranks > static_cast<int>(cores.count()));
      }
    }
    EXPECT_TRUE(taken == allowed);
  }
}

}  // namespace
}  // namespace shoal
