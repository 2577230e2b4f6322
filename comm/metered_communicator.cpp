#include "shoal/comm/metered_communicator.h"

namespace shoal {

Traffic& Traffic::operator+=(const Traffic& other) {
  reduced += other.reduced;
  sent += other.sent;
  return *this;
}

Traffic Traffic::operator-(const Traffic& other) const {
  return {reduced - other.reduced, sent - other.sent};
}

void MeteredCommunicator::all_reduce(void* data, Index count, DType type, Reduction reduction) {
  traffic_.reduced += size() > 1 ? count * size_of(type) : 0;
  inner_.all_reduce(data, count, type, reduction);
}

void MeteredCommunicator::all_gather(const void* mine, void* all, Index bytes_each) {
  traffic_.sent += (size() - 1) * bytes_each;
  inner_.all_gather(mine, all, bytes_each);
}

void MeteredCommunicator::broadcast(void* data, Index bytes, int root) {
  traffic_.sent += root == rank() ? (size() - 1) * bytes : 0;
  inner_.broadcast(data, bytes, root);
}

void MeteredCommunicator::exchange(std::span<const Transfer> sends, std::span<const Transfer> receives) {
  const int me = rank();
  for (const Transfer& send : sends) {
    traffic_.sent += send.peer == me ? 0 : send.bytes;
  }
  inner_.exchange(sends, receives);
}

void MeteredCommunicator::start_sum(float* data, Index count, SumFor who) {
  traffic_.reduced += size() > 1 ? count * Index{sizeof(float)} : 0;
  inner_.start_sum(data, count, who);
}

}  // namespace shoal
