// Ranks as threads, for meshes with more ranks than the tests launch.
#pragma once

#include <condition_variable>
#include <cstring>
#include <deque>
#include <map>
#include <mutex>
#include <thread>

#include "shoal/comm/communicator.h"
#include "shoal/framework/error.h"

namespace shoal::testing {

// Has point-to-point messages alone. As with NCCL, a send waits for its receive.
class ThreadRank final : public Communicator {
 public:
  struct Wires {
    explicit Wires(int ranks) : wake(ranks) {}

    std::mutex mutex;
    std::vector<std::condition_variable> wake;                   // By rank.
    std::map<std::pair<int, int>, std::deque<Transfer>> offers;  // By sender and receiver.
  };

  ThreadRank(Wires& wires, int rank) : wires_(wires), rank_(rank) {}

  int rank() const override { return rank_; }
  int size() const override { return static_cast<int>(wires_.wake.size()); }
  Index sent_bytes() const { return sent_bytes_; }

  void exchange(std::span<const Transfer> sends, std::span<const Transfer> receives) override {
    std::unique_lock lock(wires_.mutex);
    for (const Transfer& send : sends) {
      wires_.offers[{rank_, send.peer}].push_back(send);
      wires_.wake[send.peer].notify_one();
      sent_bytes_ += send.bytes;
    }
    for (const Transfer& receive : receives) {
      std::deque<Transfer>& offers = wires_.offers[{receive.peer, rank_}];
      wait(lock, [&] { return !offers.empty(); });
      ensure(offers.front().bytes == receive.bytes, "a send of {} bytes meets a receive of {}",
             offers.front().bytes, receive.bytes);
      std::memcpy(receive.data, offers.front().data, receive.bytes);
      offers.pop_front();
      wires_.wake[receive.peer].notify_one();
    }
    for (const Transfer& send : sends) {
      wait(lock, [&] { return wires_.offers[{rank_, send.peer}].empty(); });
    }
  }

  void all_reduce(void* /*data*/, Index /*count*/, DType /*type*/, Reduction /*how*/) override { lack(); }
  void all_gather(const void* /*mine*/, void* /*all*/, Index /*bytes_each*/) override { lack(); }
  void broadcast(void* /*data*/, Index /*bytes*/, int /*root*/) override { lack(); }
  void start_sum(float* /*data*/, Index /*count*/, SumFor /*who*/) override { lack(); }
  void finish_sums() override { lack(); }
  std::unique_ptr<Communicator> split(int /*colour*/, int /*position*/) override { lack(); }

 private:
  [[noreturn]] static void lack() { fail("ranks that are threads have no collectives"); }

  void wait(std::unique_lock<std::mutex>& lock, const std::function<bool()>& is_ready) {
    ensure(wires_.wake[rank_].wait_for(lock, std::chrono::minutes(2), is_ready), "rank {} is stuck", rank_);
  }

  Wires& wires_;
  int rank_;
  Index sent_bytes_ = 0;
};

inline void on_thread_ranks(int ranks, const std::function<void(ThreadRank&)>& work) {
  ThreadRank::Wires wires(ranks);
  std::vector<std::jthread> threads;
  for (int rank = 0; rank < ranks; ++rank) {
    threads.emplace_back([&, rank] {
      ThreadRank communicator(wires, rank);
      work(communicator);
    });
  }
}

}  // namespace shoal::testing
