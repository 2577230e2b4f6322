#include <nvtx3/nvToolsExt.h>

#include <atomic>
#include <deque>
#include <thread>

#include "shoal/framework/cuda_support.h"
#include "shoal/framework/profiler.h"

namespace shoal {
namespace {

// It gives up in time, since the host may have come to wait for the device meanwhile.
void CUDART_CB wait_for_release(void* flag) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::milliseconds(30);
  while (!static_cast<std::atomic<bool>*>(flag)->load() && std::chrono::steady_clock::now() < deadline) {
    std::this_thread::yield();
  }
}

class CudaTimer final : public GpuTimer {
 public:
  explicit CudaTimer(Device& device) : device_(device) {
    mark();
    device.synchronize();
  }

  CudaTimer(const CudaTimer&) = delete;
  CudaTimer& operator=(const CudaTimer&) = delete;

  ~CudaTimer() override {
    // After an error the device may never finish, and a hold that is still queued needs its flag.
    if (std::uncaught_exceptions() > 0) {
      static_cast<void>(releases_.release());
    }
    for (cudaEvent_t event : events_) {
      cudaEventDestroy(event);
    }
  }

  // Spans end in destructors, so a failure shows only in `read`.
  Index mark() override {
    cudaEvent_t& event = events_.emplace_back();
    cudaEventCreate(&event);
    cudaEventRecord(event, stream_of(device_));
    return count_of(events_) - 1;
  }

  std::vector<double> read() override {
    check_cuda(cudaDeviceSynchronize(), "finish its work");
    std::vector<double> seconds;
    for (cudaEvent_t event : events_) {
      float milliseconds = 0;
      check_cuda(cudaEventElapsedTime(&milliseconds, events_.front(), event), "read a time");
      seconds.push_back(milliseconds / 1e3);
    }
    return seconds;
  }

  void begin_range(const std::string& name) override { nvtxRangePushA(name.c_str()); }
  void end_range() override { nvtxRangePop(); }

  void hold() override {
    check_cuda(cudaLaunchHostFunc(stream_of(device_), wait_for_release, &releases_->emplace_back(false)),
               "hold a stream");
  }

  void release() override { releases_->back() = true; }

 private:
  using Flags = std::deque<std::atomic<bool>>;

  Device& device_;
  std::vector<cudaEvent_t> events_;
  std::unique_ptr<Flags> releases_ = std::make_unique<Flags>();
};

}  // namespace

std::unique_ptr<GpuTimer> make_gpu_timer(Device& device) {
  return std::make_unique<CudaTimer>(device);
}

}  // namespace shoal
