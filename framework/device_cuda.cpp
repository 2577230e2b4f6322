#include <array>

#include "shoal/framework/activity.h"
#include "shoal/framework/cuda_support.h"
#include "shoal/framework/current_gpu.h"

namespace shoal {
namespace {

constexpr int kOldestMajorVersion = 8;  // Ampere, the first with bf16 tensor cores.

class CudaRecording final : public Recording {
 public:
  CudaRecording(Device& device, cudaGraph_t graph) : device_(device) {
    const cudaError_t status = cudaGraphInstantiate(&executable_, graph);
    cudaGraphDestroy(graph);
    check_cuda(status, "instantiate a graph");
  }

  CudaRecording(const CudaRecording&) = delete;
  CudaRecording& operator=(const CudaRecording&) = delete;
  ~CudaRecording() override { cudaGraphExecDestroy(executable_); }

  void replay() override { check_cuda(cudaGraphLaunch(executable_, stream_of(device_)), "launch a graph"); }

 private:
  Device& device_;
  cudaGraphExec_t executable_ = nullptr;
};

class CudaDevice final : public Device {
 public:
  explicit CudaDevice(int ordinal) : ordinal_(ordinal) {
    check_cuda(cudaSetDevice(ordinal), "open the GPU");
    check_cuda(cudaGetDeviceProperties(&properties_, ordinal), "describe the GPU");
    int lowest = 0;
    int highest = 0;
    check_cuda(cudaDeviceGetStreamPriorityRange(&lowest, &highest), "read stream priorities");
    for (std::size_t i = 0; i < kStreamCount; ++i) {
      // Other ranks wait for a collective, and the short kernels that prepare the next step would each queue
      // behind a long one. Favouring the main stream too would starve work that it needs later.
      const int priority = static_cast<Stream>(i) >= Stream::collectives ? highest : lowest;
      check_cuda(cudaStreamCreateWithPriority(&streams_[i], cudaStreamNonBlocking, priority),
                 "create a stream");
    }
    check_cuda(cudaEventCreateWithFlags(&event_, cudaEventDisableTiming), "create an event");
  }

  ~CudaDevice() override {
    release_workspaces();
    cudaEventDestroy(event_);
    for (cudaStream_t stream : streams_) {
      cudaStreamDestroy(stream);
    }
  }

  bool is_cuda() const override { return true; }
  std::string name() const override { return properties_.name; }
  Index total_memory() const override { return static_cast<Index>(properties_.totalGlobalMem); }
  void* native_stream() const override { return handle(current_stream()); }
  Identity identity() const override { return std::to_array(properties_.uuid.bytes); }

  std::unique_ptr<Reservation> reserve(Index bytes) override {
    return make_cuda_reservation(*this, ordinal_, bytes);
  }

  std::unique_ptr<Reservation> reserve_on_host(Index bytes) override {
    return make_pinned_reservation(bytes);
  }

  void copy(void* to, const void* from, Index bytes) override {
    if (bytes > 0) {
      const Waiting waiting("a copy on the GPU");  // One into ordinary memory waits for the stream.
      check_cuda(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream_of(*this)), "copy memory");
    }
  }

  void fill(void* data, int byte, Index bytes) override {
    if (bytes > 0) {
      check_cuda(cudaMemsetAsync(data, byte, bytes, stream_of(*this)), "fill memory");
    }
  }

  void synchronize() override {
    const Waiting waiting("the GPU's work");
    check_cuda(cudaStreamSynchronize(stream_of(*this)), "finish its work");
  }

  std::unique_ptr<Recording> record(const std::function<void()>& work) override {
    check_cuda(cudaStreamBeginCapture(stream_of(*this), cudaStreamCaptureModeThreadLocal), "start a capture");
    cudaGraph_t graph = nullptr;
    try {
      work();
    } catch (...) {
      cudaStreamEndCapture(stream_of(*this), &graph);
      cudaGraphDestroy(graph);
      throw;
    }
    check_cuda(cudaStreamEndCapture(stream_of(*this), &graph), "end a capture");
    return std::make_unique<CudaRecording>(*this, graph);
  }

 private:
  cudaStream_t handle(Stream stream) const { return streams_[static_cast<std::size_t>(stream)]; }

  void* allocate_raw(Index bytes) override {
    void* data = nullptr;
    const cudaError_t status = cudaMalloc(&data, bytes);
    if (status == cudaErrorMemoryAllocation) {
      cudaGetLastError();
      return nullptr;
    }
    check_cuda(status, "allocate memory");
    return data;
  }

  // cudaFree waits for the device, so work in flight never loses its memory.
  void release_raw(void* data) override {
    const Waiting waiting("the GPU's work");
    cudaFree(data);
  }

  void order(Stream earlier, Stream later) override {
    check_cuda(cudaEventRecord(event_, handle(earlier)), "record an event");
    check_cuda(cudaStreamWaitEvent(handle(later), event_), "wait for an event");
  }

  int ordinal_;
  cudaDeviceProp properties_{};
  std::array<cudaStream_t, kStreamCount> streams_{};
  cudaEvent_t event_ = nullptr;
};

int attribute_of_current_gpu(cudaDeviceAttr attribute) {
  int value = 0;
  check_cuda(cudaDeviceGetAttribute(&value, attribute, CurrentGpu::ordinal()), "describe a GPU");
  return value;
}

}  // namespace

bool is_hopper() {
  return attribute_of_current_gpu(cudaDevAttrComputeCapabilityMajor) == 9;
}

int multiprocessor_count() {
  return attribute_of_current_gpu(cudaDevAttrMultiProcessorCount);
}

GpuCensus find_gpus() {
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (status != cudaSuccess) {
    cudaGetLastError();
    return {0, cudaGetErrorString(status)};
  }
  for (int ordinal = 0; ordinal < count; ++ordinal) {
    int major = 0;
    check_cuda(cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, ordinal), "describe a GPU");
    if (major < kOldestMajorVersion) {
      return {0, fmt::format("GPU {} is older than Ampere; hide it with CUDA_VISIBLE_DEVICES", ordinal)};
    }
  }
  return {count, count == 0 ? "no GPU is visible" : ""};
}

std::unique_ptr<Device> make_cuda_device(int ordinal) {
  return std::make_unique<CudaDevice>(ordinal);
}

}  // namespace shoal
