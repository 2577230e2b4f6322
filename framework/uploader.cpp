#include "shoal/framework/uploader.h"

namespace shoal {
namespace {

// A CPU computes on the block where it is.
class HostUploader final : public Uploader {
 public:
  explicit HostUploader(Device& device) : held_(device) {}

  const std::byte* send(HostBlock& block, Index /*bytes*/) override {
    held_.swap(block);
    return held_.data();
  }

 private:
  HostBlock held_;
};

void* allocate_for(Device& device, Index bytes) {
#if SHOAL_HAS_CUDA
  if (device.is_cuda()) {
    return allocate_pinned(bytes);
  }
#endif
  return device.allocate(bytes);
}

}  // namespace

void HostBlock::reserve(Index bytes) {
  if (bytes > capacity_) {
    release();
    data_ = static_cast<std::byte*>(allocate_for(*device_, bytes));
    capacity_ = bytes;
  }
}

void HostBlock::release() {
  std::byte* data = std::exchange(data_, nullptr);
  const Index bytes = std::exchange(capacity_, 0);
  if (data == nullptr) {
    return;
  }
#if SHOAL_HAS_CUDA
  if (device_->is_cuda()) {
    release_pinned(data);
    return;
  }
#endif
  device_->release(data, bytes);
}

std::unique_ptr<Uploader> make_uploader(Device& device) {
#if SHOAL_HAS_CUDA
  if (device.is_cuda()) {
    return make_cuda_uploader(device);
  }
#endif
  return std::make_unique<HostUploader>(device);
}

}  // namespace shoal
