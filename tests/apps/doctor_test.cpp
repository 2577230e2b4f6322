// What the doctor makes of clusters that a test cannot have.
#include <gmock/gmock.h>

#include <sstream>

#include "shoal/engine/doctor/delivery_check.h"
#include "shoal/engine/doctor/link_check.h"
#include "shoal/engine/doctor/nccl_check.h"
#include "shoal/engine/doctor/placement_check.h"
#include "shoal/engine/doctor/verdict.h"

namespace shoal::doctor {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::StartsWith;

constexpr Index kGiB = Index{1} << 30;

// Sound hosts, with a GPU for each rank.
Roster cluster(int hosts, int ranks_each) {
  Roster roster;
  for (int host = 0; host < hosts; ++host) {
    for (int place = 0; place < ranks_each; ++place) {
      roster.push_back({.host = "node" + std::to_string(host),
                        .first_of_host = host * ranks_each,
                        .cpus = {place},
                        .device = "H100",
                        .memory_bytes = 80 * kGiB,
                        .visible_gpus = ranks_each,
                        .gpu = GpuInstallation{std::to_string(place), 79 * kGiB, "580", "2.28.9"}});
    }
  }
  return roster;
}

std::vector<std::string> texts_of(const Findings& findings) {
  std::vector<std::string> texts;
  for (const Finding& finding : findings) {
    texts.push_back(to_text(finding));
  }
  return texts;
}

auto says(const char* status, const char* words) {
  return AllOf(StartsWith(status), HasSubstr(words));
}

TEST(Doctor, EveryTwoRanksMeetOnceInLinearlyManyRounds) {
  for (const int ranks : {1, 2, 3, 4, 7, 64, 129}) {
    EXPECT_LE(count_rounds(ranks), ranks);
    for (int rank = 0; rank < ranks; ++rank) {
      std::vector<int> meetings(ranks);
      ++meetings[rank];
      for (int round = 0; round < count_rounds(ranks); ++round) {
        if (const std::optional<int> peer = partner_in_round(rank, ranks, round)) {
          ASSERT_EQ(partner_in_round(*peer, ranks, round), rank);
          ++meetings.at(*peer);
        }
      }
      ASSERT_EQ(meetings, std::vector(ranks, 1));
    }
  }
}

TEST(Doctor, NcclsLogNamesTheTransports) {
  std::istringstream log(R"(a:7:7 [0] NCCL INFO Using network IB
a:7:9 [0] NCCL INFO Channel 00/04 :    0   1   2   3
a:7:9 [0] NCCL INFO Channel 00/0 : 0[0] -> 1[1] via P2P/CUMEM/read
a:7:9 [0] NCCL INFO Channel 01/1 : 0[0] -> 1[1] via P2P/direct pointer
a:7:9 [0] NCCL INFO Channel 00 : 0[0] -> 2[2] via SHM/direct/direct
[2026-01-02 03:04:05] a:7:9 [0] NCCL INFO Channel 02/0 : 0[0] -> 13[5] [send] via NET/IB/2(1)/GDRDMA(PCI)/Shared
a:7:9 [0] NCCL INFO Channel 02/0 : 14[6] -> 0[0] [receive] via NET/IB/2/GDRDMA
a:7:9 [0] NCCL INFO Channel 00/1 : 0[1b000] -> 15[c3000] [send] via NET/Socket/0/Shared
a:7:9 [0] NCCL INFO Channel 00/0 : 0[0] -> 16[0] [send] via NET/AWS Libfabric/3/GDRDMA
a:7:9 [0] NCCL INFO CollNet 00/0 : 0 [send] via COLLNET/SHARP/0
a:7:9 [0] NCCL INFO Channel 00/0 : 0[0] -> via P2P/IPC
a:7:9 [0] NCCL INFO Channel 00/0 : 0[0] -> 17[1] [se)");
  const std::set<NcclConnection> connections = parse_nccl_log(log);
  const std::set<NcclConnection> expected{{0, 1, "P2P"},
                                          {0, 2, "SHM"},
                                          {0, 13, "NET/IB/GDRDMA"},
                                          {0, 15, "NET/Socket"},
                                          {0, 16, "NET/AWS Libfabric/GDRDMA"}};
  EXPECT_EQ(connections, expected);
  EXPECT_EQ(name_transports(connections, cluster(2, 8), Reach::within_hosts), "P2P + SHM");
  EXPECT_EQ(name_transports(connections, cluster(2, 8), Reach::across_hosts), "NET/IB/GDRDMA + NET/Socket");
}

TEST(Doctor, SlowTransportsGetAdvice) {
  const auto judge = [](const std::string& usual, const std::string& last, Reach reach) {
    return texts_of(judge_transports({usual, usual, usual, last}, cluster(2, 2), reach));
  };
  const std::string direct = "NET/IB/GDRDMA";
  EXPECT_THAT(judge("P2P", "P2P", Reach::within_hosts), ElementsAre(says("ok", "within hosts: P2P")));
  EXPECT_THAT(judge("P2P", "SHM", Reach::within_hosts), ElementsAre(says("warning", "SHM (rank 3)")));
  EXPECT_THAT(judge(direct, direct, Reach::across_hosts), ElementsAre(says("ok", "across hosts: NET/IB")));
  EXPECT_THAT(judge(direct, "NET/IB", Reach::across_hosts), ElementsAre(says("warning", "nvidia-peermem")));
  EXPECT_THAT(judge(direct, "NET/Socket", Reach::across_hosts), ElementsAre(says("warning", "plain TCP")));
  EXPECT_THAT(judge("", "", Reach::across_hosts), ElementsAre(says("warning", "does not name it")));
  EXPECT_THAT(judge_transports({"", ""}, cluster(1, 2), Reach::across_hosts), IsEmpty());
}

TEST(Doctor, TheRankWithSlowLinksIsNamed) {
  const Roster roster = cluster(4, 2);
  const auto judge = [&](Reach reach) {
    std::vector<LinkSummary> summaries;
    for (int rank = 0; rank < 8; ++rank) {
      std::vector<Link> links;
      for (int peer = 0; peer < 8; ++peer) {
        const double across = rank == 5 || peer == 5 ? (rank + peer) * 1e8 : 40e9;
        if (peer != rank) {
          links.push_back({peer, 3e-6, peer / 2 == rank / 2 ? 300e9 : across});
        }
      }
      summaries.push_back(summarize_links(links, roster, rank, reach));
    }
    return texts_of(judge_links("nccl", summaries, roster, reach));
  };
  EXPECT_THAT(judge(Reach::within_hosts), ElementsAre(says("ok", "4 pairs: 3 us and 300 GB/s")));
  EXPECT_THAT(judge(Reach::across_hosts),
              ElementsAre(AllOf(says("warning", "24 pairs: 3 us and 40 GB/s"),
                                HasSubstr("0.5 GB/s, between rank 0 on node0 and rank 5 on node2"),
                                HasSubstr("Most links of rank 5 are slow"))));
}

TEST(Doctor, MisplacedRanksAreNamed) {
  Roster roster = cluster(3, 2);
  EXPECT_THAT(texts_of(judge_hosts(roster)), ElementsAre(says("ok", "3 hosts, with 2 ranks each")));
  EXPECT_THAT(texts_of(judge_devices(roster)), ElementsAre(says("ok", "H100, driver 580")));
  EXPECT_EQ(judge_nccl_version(roster).status, Status::ok);

  roster.pop_back();
  roster[0].gpu->free_bytes = 50 * kGiB;
  roster[1].threads = 4;
  roster[3].gpu->bus_id = roster[2].gpu->bus_id;
  roster[4].device = "A100";
  roster[4].gpu->nccl = "2.21.5";
  EXPECT_THAT(texts_of(judge_hosts(roster)),
              ElementsAre(says("warning", "2 ranks (ranks 0-3); 1 rank (rank 4)"),
                          says("warning", "5 threads run on 2 CPUs (ranks 0-1)")));
  EXPECT_THAT(texts_of(judge_devices(roster)),
              ElementsAre(says("warning", "A100 (rank 4)"), says("warning", "share a GPU (ranks 2-3)"),
                          says("warning", "1 GPU that no rank uses (ranks 2-4)"),
                          says("warning", "30.0 GiB of the GPU are already in use (rank 0)")));
  EXPECT_THAT(to_text(judge_nccl_version(roster)), says("failed", "2.21.5 (rank 4)"));

  for (RankFacts& rank : roster) {
    rank.gpu.reset();
  }
  roster[2].gpu_obstacle = "no GPU is visible";
  EXPECT_THAT(texts_of(judge_devices(roster)), ElementsAre(says("warning", "no GPU is visible (rank 2)")));
}

// One rank, on a link that changes a bit of its sums or of its messages.
class FaultyLink final : public Communicator {
 public:
  explicit FaultyLink(bool spoils_sums) : spoils_sums_(spoils_sums) {}

  int rank() const override { return 0; }
  int size() const override { return 1; }

  void all_reduce(void* data, Index /*count*/, DType /*type*/, Reduction /*reduction*/) override {
    *static_cast<char*>(data) ^= spoils_sums_ ? 1 : 0;
  }

  void exchange(std::span<const Transfer> sends, std::span<const Transfer> receives) override {
    make_solo_communicator()->exchange(sends, receives);
    static_cast<char*>(receives[0].data)[receives[0].bytes - 1] ^= spoils_sums_ ? 0 : 1;
  }

  void all_gather(const void* /*mine*/, void* /*all*/, Index /*bytes_each*/) override { FAIL(); }
  void broadcast(void* /*data*/, Index /*bytes*/, int /*root*/) override { FAIL(); }
  void start_sum(float* /*data*/, Index /*count*/, SumFor /*who*/) override { FAIL(); }
  void finish_sums() override { FAIL(); }
  std::unique_ptr<Communicator> split(int /*colour*/, int /*position*/) override { return nullptr; }

 private:
  bool spoils_sums_;
};

TEST(Doctor, OneChangedBitFailsAFabric) {
  const std::unique_ptr<Device> cpu = make_cpu_device(1);
  const std::unique_ptr<Communicator> hosts = make_solo_communicator();
  FaultyLink bad_sums(true);
  FaultyLink bad_messages(false);
  EXPECT_THAT(to_text(check_delivery({"mpi", bad_sums, *cpu, *hosts})), says("failed", "wrong sums"));
  EXPECT_THAT(to_text(check_delivery({"mpi", bad_messages, *cpu, *hosts})),
              says("failed", "arrived changed"));
}

}  // namespace
}  // namespace shoal::doctor
