#include <array>

#include "shoal/framework/activity.h"
#include "shoal/framework/array.h"
#include "shoal/framework/cuda_support.h"
#include "shoal/framework/uploader.h"

namespace shoal {
namespace {

// A block crosses the bus on a stream of its own into a ring of landing places. The main stream then moves
// it, within the device, to the one address that recordings know.
class CudaUploader final : public Uploader {
 public:
  explicit CudaUploader(Device& device)
      : device_(device),
        in_flight_{HostBlock(device), HostBlock(device), HostBlock(device)},
        landing_(device),
        block_(device) {
    check_cuda(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking), "create a stream");
    check_cuda(cudaEventCreateWithFlags(&arrived_, cudaEventDisableTiming), "create an event");
    for (cudaEvent_t& event : consumed_) {
      check_cuda(cudaEventCreateWithFlags(&event, cudaEventDisableTiming), "create an event");
    }
  }

  CudaUploader(const CudaUploader&) = delete;
  CudaUploader& operator=(const CudaUploader&) = delete;

  ~CudaUploader() override {
    cudaStreamSynchronize(stream_);
    for (cudaEvent_t event : consumed_) {
      cudaEventDestroy(event);
    }
    cudaEventDestroy(arrived_);
    cudaStreamDestroy(stream_);
  }

  const std::byte* send(HostBlock& block, Index bytes) override {
    if (bytes > slot_bytes_) {
      grow(round_up(block.capacity(), 256));
    }
    slot_ = (slot_ + 1) % kSlots;
    await(consumed_[slot_]);
    in_flight_[slot_].swap(block);
    const Index offset = slot_ * slot_bytes_;
    check_cuda(cudaMemcpyAsync(landing_.data() + offset, in_flight_[slot_].data(), bytes,
                               cudaMemcpyHostToDevice, stream_),
               "upload a batch");
    check_cuda(cudaEventRecord(arrived_, stream_), "record an event");
    check_cuda(cudaStreamWaitEvent(stream_of(device_), arrived_), "wait for an event");
    device_.copy(block_.data(), landing_.data() + offset, bytes);
    check_cuda(cudaEventRecord(consumed_[slot_], stream_of(device_)), "record an event");
    return block_.data();
  }

 private:
  static constexpr Index kSlots = 3;  // How many steps the host may run ahead.

  static void await(cudaEvent_t event) {
    const Waiting waiting("the GPU's work");
    check_cuda(cudaEventSynchronize(event), "finish its work");
  }

  void grow(Index slot_bytes) {
    device_.synchronize();
    landing_.resize(kSlots * slot_bytes);
    block_.resize(slot_bytes);
    slot_bytes_ = slot_bytes;
  }

  Device& device_;
  cudaStream_t stream_ = nullptr;
  cudaEvent_t arrived_ = nullptr;
  std::array<cudaEvent_t, kSlots> consumed_{};
  std::array<HostBlock, kSlots> in_flight_;
  Array<std::byte> landing_;
  Array<std::byte> block_;
  Index slot_bytes_ = 0;
  Index slot_ = 0;
};

}  // namespace

void* allocate_pinned(Index bytes) {
  void* data = nullptr;
  check_cuda(cudaMallocHost(&data, bytes), "pin host memory");
  return data;
}

void release_pinned(void* data) {
  cudaFreeHost(data);
}

std::unique_ptr<Uploader> make_cuda_uploader(Device& device) {
  return std::make_unique<CudaUploader>(device);
}

}  // namespace shoal
