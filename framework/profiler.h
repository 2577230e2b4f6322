// Times named spans of one thread's work, on the host or where the device does it.
#pragma once

#include <chrono>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "shoal/framework/base.h"

namespace shoal {

class Device;
class Profiler;

// Costs one test of a pointer unless its thread has a Profiler.
class Span {
 public:
  // Those from `step` on are timed on the host, and the others on the device's current stream. Time
  // that the profiler has `held` the device back is taken out of the span around it, and has no record.
  enum class Kind : std::uint8_t {
    forward,
    backward,
    tables,
    optimizer,
    collective,
    held,
    step,
    input,
    wait
  };

  Span(Kind kind, std::string_view name);
  Span(const Span&) = delete;
  Span& operator=(const Span&) = delete;
  ~Span();

  // The innermost span of device work once more, for what it has passed on to another stream.
  static Span continued();

 private:
  Span(Profiler* profiler, Index number) : profiler_(profiler), number_(number) {}

  Profiler* profiler_ = nullptr;
  Index number_ = 0;
};

// A GPU's part in profiling.
class GpuTimer {
 public:
  virtual ~GpuTimer() = default;

  // Returns the number of a moment on the current stream.
  virtual Index mark() = 0;
  // Waits for the device. For each mark, the seconds since the timer was made.
  virtual std::vector<double> read() = 0;
  virtual void begin_range(const std::string& name) = 0;
  virtual void end_range() = 0;
  // Keeps the current stream back for a moment, so that what is queued meanwhile runs without gaps.
  virtual void hold() = 0;
  virtual void release() = 0;
};

std::unique_ptr<GpuTimer> make_gpu_timer(Device& device);

// Records the spans of the thread that made it. No span may outlive it, or be open when it is made.
class Profiler {
 public:
  static constexpr int kHostLane = -1;

  struct Record {
    Span::Kind kind;
    std::string name;
    int lane = kHostLane;  // Or the number of a Stream.
    double begin = 0;      // Seconds since the profiler was made.
    double end = 0;
    double own = 0;  // Without the spans inside it on its lane.
  };

  explicit Profiler(Device& device);
  Profiler(const Profiler&) = delete;
  Profiler& operator=(const Profiler&) = delete;
  ~Profiler();

  // This thread's, or null.
  static Profiler* current();
  GpuTimer* gpu() const { return gpu_.get(); }

  // Waits for the device.
  std::vector<Record> records();

 private:
  friend class Span;

  struct Entry {
    Record record;
    Index parent = -1;
    Index first_mark = 0;
    Index last_mark = 0;
  };

  Index open(Span::Kind kind, std::string_view name);
  void close(Index number);
  double now() const;

  Device& device_;
  std::unique_ptr<GpuTimer> gpu_;
  std::chrono::steady_clock::time_point start_;
  std::vector<Entry> entries_;
  Index innermost_ = -1;
};

const char* name_of(Span::Kind kind);

}  // namespace shoal
