#pragma once

#include "shoal/comm/communicator.h"

namespace shoal {

// What a rank has given to a communicator, in bytes.
struct Traffic {
  Index reduced = 0;  // Its terms of reductions.
  Index sent = 0;     // To other ranks: in messages, as the root of a broadcast, and to be gathered.

  Traffic& operator+=(const Traffic& other);
  Traffic operator-(const Traffic& other) const;
  Traffic operator/(Index count) const { return {reduced / count, sent / count}; }
  bool operator==(const Traffic&) const = default;
};

// Passes every call on, and counts. A group of one has no traffic.
class MeteredCommunicator final : public Communicator {
 public:
  explicit MeteredCommunicator(Communicator& inner) : inner_(inner) {}

  const Traffic& traffic() const { return traffic_; }

  int rank() const override { return inner_.rank(); }
  int size() const override { return inner_.size(); }
  void all_reduce(void* data, Index count, DType type, Reduction reduction) override;
  void all_gather(const void* mine, void* all, Index bytes_each) override;
  void broadcast(void* data, Index bytes, int root) override;
  void exchange(std::span<const Transfer> sends, std::span<const Transfer> receives) override;
  void start_sum(float* data, Index count, SumFor who) override;
  void advance() override { inner_.advance(); }
  void finish_sums() override { inner_.finish_sums(); }
  void await() override { inner_.await(); }
  std::unique_ptr<Communicator> split(int colour, int position) override {
    return inner_.split(colour, position);
  }

 private:
  Communicator& inner_;
  Traffic traffic_;
};

}  // namespace shoal
