#include <array>

#include "shoal/framework/array.h"
#include "shoal/framework/cuda_support.h"

namespace shoal {
namespace {

// A block crosses the bus on a stream of its own into a ring of landing places. The main stream then moves
// it, within the device, to the one address that recordings know.
class CudaUploader final : public Uploader {
 public:
  explicit CudaUploader(Device& device) : device_(device), landing_(device), block_(device) {
    check_cuda(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking), "create a stream");
    check_cuda(cudaEventCreateWithFlags(&arrived_, cudaEventDisableTiming), "create an event");
    for (cudaEvent_t& event : consumed_) {
      check_cuda(cudaEventCreateWithFlags(&event, cudaEventDisableTiming), "create an event");
    }
  }

  CudaUploader(const CudaUploader&) = delete;
  CudaUploader& operator=(const CudaUploader&) = delete;

  ~CudaUploader() override {
    cudaFreeHost(pinned_);
    for (cudaEvent_t event : consumed_) {
      cudaEventDestroy(event);
    }
    cudaEventDestroy(arrived_);
    cudaStreamDestroy(stream_);
  }

  std::byte* stage(Index bytes) override {
    if (bytes > slot_bytes_) {
      grow(round_up(bytes + bytes / 4, 256));
    }
    bytes_ = bytes;
    slot_ = (slot_ + 1) % kSlots;
    check_cuda(cudaEventSynchronize(consumed_[slot_]), "finish its work");
    return static_cast<std::byte*>(pinned_) + slot_ * slot_bytes_;
  }

  const std::byte* send() override {
    const Index offset = slot_ * slot_bytes_;
    check_cuda(cudaMemcpyAsync(landing_.data() + offset, static_cast<std::byte*>(pinned_) + offset, bytes_,
                               cudaMemcpyHostToDevice, stream_),
               "upload a batch");
    check_cuda(cudaEventRecord(arrived_, stream_), "record an event");
    check_cuda(cudaStreamWaitEvent(stream_of(device_), arrived_), "wait for an event");
    device_.copy(block_.data(), landing_.data() + offset, bytes_);
    check_cuda(cudaEventRecord(consumed_[slot_], stream_of(device_)), "record an event");
    return block_.data();
  }

 private:
  static constexpr Index kSlots = 3;  // How many steps the host may run ahead.

  void grow(Index slot_bytes) {
    device_.synchronize();
    cudaFreeHost(std::exchange(pinned_, nullptr));
    check_cuda(cudaMallocHost(&pinned_, kSlots * slot_bytes), "pin host memory");
    landing_.resize(kSlots * slot_bytes);
    block_.resize(slot_bytes);
    slot_bytes_ = slot_bytes;
  }

  Device& device_;
  cudaStream_t stream_ = nullptr;
  cudaEvent_t arrived_ = nullptr;
  std::array<cudaEvent_t, kSlots> consumed_{};
  void* pinned_ = nullptr;
  Array<std::byte> landing_;
  Array<std::byte> block_;
  Index slot_bytes_ = 0;
  Index slot_ = 0;
  Index bytes_ = 0;
};

}  // namespace

std::unique_ptr<Uploader> make_cuda_uploader(Device& device) {
  return std::make_unique<CudaUploader>(device);
}

}  // namespace shoal
