#pragma once

#include <array>
#include <functional>
#include <memory>
#include <string>

#include "shoal/framework/base.h"

namespace shoal {

// Queues of work on a GPU that may overlap. On a CPU all work runs at once, in program order.
enum class Stream : std::uint8_t {
  main,
  weights_even,
  weights_odd,
  tables,
  grouping,
  collectives,
  pipeline,
  // These run on across steps, so a recorded step must not touch them.
  routing,
  bus,
  census,
};
constexpr std::size_t kStreamCount = 10;

// Work captured once and launched again with the same addresses and sizes.
class Recording {
 public:
  virtual ~Recording() = default;
  virtual void replay() = 0;
};

// Address space that is backed by memory piece by piece, so that what it holds never moves.
class Reservation {
 public:
  virtual ~Reservation() = default;
  virtual std::byte* data() const = 0;
  // Backs at least the first `bytes`, whose new part holds anything.
  virtual void commit(Index bytes) = 0;
};

// The CPU cores or the GPU of one rank. Used from one thread.
class Device {
 public:
  Device() = default;
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;
  virtual ~Device() = default;

  virtual bool is_cuda() const = 0;
  virtual std::string name() const = 0;
  virtual int threads() const { return 1; }
  virtual Index total_memory() const = 0;

  // Tells the GPUs of a node apart.
  using Identity = std::array<char, 16>;
  virtual Identity identity() const { return {}; }

  void* allocate(Index bytes);
  void release(void* data, Index bytes);
  virtual std::unique_ptr<Reservation> reserve(Index bytes) = 0;
  // In the host's memory, which kernels can reach too, across the bus.
  virtual std::unique_ptr<Reservation> reserve_on_host(Index bytes) { return reserve(bytes); }

  // Temporary memory of the current stream, valid until the next call.
  void* workspace(Index bytes);

  void count_bytes(Index change);
  Index live_bytes() const { return live_bytes_; }
  Index peak_bytes() const { return peak_bytes_; }
  void reset_peak_bytes() { peak_bytes_ = live_bytes_; }
  // Changes whenever memory is released, which makes every recording stale.
  Index layout_version() const { return layout_version_; }

  // Both are ordered with other work. `copy` goes in any direction; its host side must outlive it.
  virtual void copy(void* to, const void* from, Index bytes) = 0;
  virtual void fill(void* data, int byte, Index bytes) = 0;
  virtual void synchronize() = 0;

  // Runs `work` on a side stream, after everything queued on the current one so far.
  void branch(Stream side, const std::function<void()>& work);
  // The same, but after what the side stream already has, and nothing else.
  void carry_on(Stream side, const std::function<void()>& work);
  // Later work on the current stream waits for what has been branched to `side`.
  void join(Stream side);
  Stream current_stream() const { return current_; }
  // The cudaStream_t of the current stream.
  virtual void* native_stream() const { return nullptr; }

  // Captures `work` without running it; it must neither allocate nor wait. Null on a CPU.
  virtual std::unique_ptr<Recording> record(const std::function<void()>& /*work*/) { return nullptr; }

 protected:
  virtual void* allocate_raw(Index bytes) = 0;
  virtual void release_raw(void* data) = 0;
  virtual void order(Stream /*earlier*/, Stream /*later*/) {}
  void release_workspaces();

 private:
  struct Workspace {
    void* data = nullptr;
    Index bytes = 0;
  };

  Stream current_ = Stream::main;
  std::array<bool, kStreamCount> branched_{};
  std::array<Workspace, kStreamCount> workspaces_{};
  Index live_bytes_ = 0;
  Index peak_bytes_ = 0;
  Index layout_version_ = 0;
};

std::unique_ptr<Device> make_cpu_device(int threads);

// The GPUs that this process can use. If there are none, `obstacle` says why.
struct GpuCensus {
  int count = 0;
  std::string obstacle;
};
GpuCensus find_gpus();
std::unique_ptr<Device> make_cuda_device(int ordinal);

// "1.5 GiB", for messages.
std::string describe_bytes(Index bytes);

}  // namespace shoal
