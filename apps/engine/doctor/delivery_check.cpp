#include "shoal/engine/doctor/delivery_check.h"

#include <fmt/core.h>

#include "shoal/framework/array.h"
#include "shoal/framework/error.h"

namespace shoal::doctor {
namespace {

// Libraries send small and large messages in different ways.
constexpr Index kFewValues = 3;
constexpr Index kManyValues = Index{1} << 20;

// Whole numbers, whose sum is exact in any order.
bool sums_are_right(const Fabric& fabric, Index count) {
  constexpr Index kPeriod = 61;
  const auto term = [](Index rank, Index place) {
    return static_cast<float>((rank + 1) * (place + 1) % kPeriod + 1);
  };
  std::vector<float> mine(count);
  std::vector<float> expected(count);
  for (Index place = 0; place < count; ++place) {
    mine[place] = term(fabric.messages.rank(), place);
    if (place >= kPeriod) {
      expected[place] = expected[place - kPeriod];
      continue;
    }
    for (int rank = 0; rank < fabric.messages.size(); ++rank) {
      expected[place] += term(rank, place);
    }
  }
  const Array<float> sums(fabric.memory, mine);
  fabric.messages.all_reduce(sums.data(), count, DType::f32, Reduction::sum);
  fabric.finish();
  return sums.to_host() == expected;
}

// The first rank whose data did not arrive as sent, or -1.
int garbled_sender(const Fabric& fabric, Index count_each) {
  const Index ranks = fabric.messages.size();
  const Index me = fabric.messages.rank();
  const auto word = [&](Index sender, Index receiver, Index place) {
    return (sender * ranks + receiver) * count_each + place + 1;
  };
  std::vector<Index> words(ranks * count_each);
  for (Index i = 0; i < count_of(words); ++i) {
    words[i] = word(me, i / count_each, i % count_each);
  }
  const Array<Index> sent(fabric.memory, words);
  const Array<Index> received(fabric.memory, std::vector<Index>(words.size()));
  all_to_all(fabric.messages, sent.data(), received.data(), count_each * Index{sizeof(Index)});
  fabric.finish();

  words = received.to_host();
  for (Index i = 0; i < count_of(words); ++i) {
    if (words[i] != word(i / count_each, me, i % count_each)) {
      return static_cast<int>(i / count_each);
    }
  }
  return -1;
}

}  // namespace

Finding check_delivery(const Fabric& fabric) {
  std::string fault;
  for (const Index count : {kFewValues, kManyValues}) {
    if (!sums_are_right(fabric, count)) {
      fault = "an all-reduce gave wrong sums";
    }
    if (const int sender = garbled_sender(fabric, ceil_div(count, fabric.messages.size())); sender >= 0) {
      fault = fmt::format("the data from rank {} arrived changed", sender);
    }
  }
  if (const std::string faults = by_rank(gather_texts(fabric.hosts, fault)); !faults.empty()) {
    return {
        Status::failed, fabric.name, faults,
        fabric.memory.is_cuda()
            ? "Do not train here. If NCCL_P2P_DISABLE=1 mends it, have the IOMMU and PCI ACS settings "
              "checked."
            : "Do not train here. If mpirun --mca pml ob1 --mca btl self,tcp mends it, the fault is in the "
              "faster transport."};
  }
  return {Status::ok, fabric.name, "an all-reduce and an all-to-all give the right values"};
}

}  // namespace shoal::doctor
