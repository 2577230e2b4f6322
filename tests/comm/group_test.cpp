// The device's side of a group: MPI on a CPU, and NCCL on a GPU.
#include <numeric>

#include "shoal/framework/array.h"
#include "support/devices.h"

namespace shoal::testing {
namespace {

using DistributedGroup = DeviceTest;

TEST_P(DistributedGroup, ReducesGathersAndBroadcasts) {
  Communicator& ranks = group().device();
  const auto size = static_cast<float>(ranks.size());
  const Array<float> sums(device(), std::vector<float>{1, static_cast<float>(ranks.rank())});
  const Array<Index> mine(device(), std::vector<Index>{ranks.rank()});
  const Array<Index> all(device(), ranks.size());
  ranks.start_sum(sums.data(), 1, SumFor::all);
  ranks.all_reduce(sums.data() + 1, 1, DType::f32, Reduction::max);
  ranks.all_gather(mine.data(), all.data(), mine.bytes());
  ranks.broadcast(mine.data(), mine.bytes(), ranks.size() - 1);
  ranks.finish_sums();
  std::vector<Index> every_rank(ranks.size());
  std::iota(every_rank.begin(), every_rank.end(), 0);
  EXPECT_EQ(sums.to_host(), (std::vector{size, size - 1}));
  EXPECT_EQ(all.to_host(), every_rank);
  EXPECT_EQ(mine.to_host().front(), ranks.size() - 1);
}

// Every rank sends p copies of its number to rank p, so nothing to rank 0.
TEST_P(DistributedGroup, ExchangesUnevenMessages) {
  Communicator& ranks = group().device();
  const Index me = ranks.rank();
  const Array<Index> outgoing(device(), std::vector<Index>(ranks.size(), me));
  const Array<Index> incoming(device(), me * ranks.size());
  std::vector<Transfer> sends;
  std::vector<Transfer> receives;
  std::vector<Index> want;
  for (int peer = 0; peer < ranks.size(); ++peer) {
    sends.push_back({peer, outgoing.data(), peer * Index{sizeof(Index)}});
    receives.push_back({peer, incoming.data() + peer * me, me * Index{sizeof(Index)}});
    want.insert(want.end(), me, peer);
  }
  ranks.exchange(sends, receives);
  EXPECT_EQ(incoming.to_host(), want);
}

TEST_P(DistributedGroup, AnAxisHasTheRanksThatShareTheOtherCoordinates) {
  Communicator& all = world().all();
  const Index columns = all.size() % 2 == 0 ? 2 : 1;
  std::vector<int> ids(all.size());
  std::iota(ids.rbegin(), ids.rend(), 0);
  const ProcessMesh mesh({all.size() / columns, columns}, ids, {"rows", "columns"});
  MeshGroups groups(all, mesh, device());
  for (int axis = 0; axis < 2; ++axis) {
    Group& along = groups.along(axis);
    const Array<int> mine(device(), std::vector{all.rank()});
    const Array<int> members(device(), along.size());
    along.device().all_gather(mine.data(), members.data(), mine.bytes());
    EXPECT_EQ(members.to_host(), mesh.group(all.rank(), axis));
    EXPECT_EQ(along.rank(), mesh.coordinate(all.rank())[axis]);
  }
}

SHOAL_ON_EACH_DEVICE(DistributedGroup);

}  // namespace
}  // namespace shoal::testing
