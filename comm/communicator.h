#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "shoal/framework/base.h"

namespace shoal {

class Device;

enum class Reduction : std::uint8_t { sum, max, min };

enum class SumFor : std::uint8_t {
  all,
  shares,  // The ranks divide the count, and each gets its share of the sum. The rest is its own terms, or
           // summed too.
};

// One side of a point-to-point message. Several between one pair of ranks match in order.
struct Transfer {
  int peer = 0;
  void* data = nullptr;
  Index bytes = 0;
};

// A group of ranks. All of them make the same calls in the same order, also with nothing to send.
// An MPI communicator takes host memory and returns when it is done; an NCCL one takes device memory and
// is ordered with the device's other work. Sizes may exceed 2^31.
class Communicator {
 public:
  virtual ~Communicator() = default;

  virtual int rank() const = 0;
  virtual int size() const = 0;

  virtual void all_reduce(void* data, Index count, DType type, Reduction reduction) = 0;
  // `mine` may be its place in `all`.
  virtual void all_gather(const void* mine, void* all, Index bytes_each) = 0;
  virtual void broadcast(void* data, Index bytes, int root) = 0;

  // All-to-all with counts. Both ends skip the empty messages, and a rank that has none need not call.
  virtual void exchange(std::span<const Transfer> sends, std::span<const Transfer> receives) = 0;

  // Sums that run beside other work. `data` is off limits until `finish_sums`; `advance` gives a transport
  // without a thread of its own a turn.
  virtual void start_sum(float* data, Index count, SumFor who) = 0;
  virtual void advance() {}
  virtual void finish_sums() = 0;

  // Call before waiting for a device that has communicated: this wait notices a broken link, and that one
  // would not.
  virtual void await() {}

  // Ranks of one colour form a group, ordered by `position`.
  virtual std::unique_ptr<Communicator> split(int colour, int position) = 0;
};

// A group of one that needs no MPI, for the memory of `device`, or else the host's.
std::unique_ptr<Communicator> make_solo_communicator(Device* device = nullptr);

// The functions below take a communicator on host memory.

void barrier(Communicator& group);
void broadcast(Communicator& group, std::string& text, int root);

template <class T>
std::vector<T> all_gather(Communicator& group, const T& mine) {
  std::vector<T> all(static_cast<std::size_t>(group.size()));
  group.all_gather(&mine, all.data(), sizeof(T));
  return all;
}

// Runs `work`, which must not communicate. If it throws on any rank, every rank throws the error of the
// lowest such rank, so that none is left waiting in the next collective.
void collectively(Communicator& group, const std::function<void()>& work);

// The same for work that only rank 0 does.
void on_first_rank(Communicator& group, const std::function<void()>& work);

}  // namespace shoal
