// Carries one block of input a step to the device while earlier steps compute.
#pragma once

#include <utility>

#include "shoal/framework/device.h"

namespace shoal {

// Host memory that a device can take a block from: pinned, for a GPU. Any thread may fill it, but only the
// device's thread may grow or destroy it.
class HostBlock {
 public:
  explicit HostBlock(Device& device) : device_(&device) {}
  HostBlock(const HostBlock&) = delete;
  HostBlock& operator=(const HostBlock&) = delete;
  ~HostBlock() { release(); }

  std::byte* data() const { return data_; }
  Index capacity() const { return capacity_; }
  // The contents are unspecified afterwards.
  void reserve(Index bytes);

  // Both belong to one device.
  void swap(HostBlock& other) noexcept {
    std::swap(data_, other.data_);
    std::swap(capacity_, other.capacity_);
  }

 private:
  void release();

  Device* device_;
  std::byte* data_ = nullptr;
  Index capacity_ = 0;
};

class Uploader {
 public:
  virtual ~Uploader() = default;

  // Returns where work queued from now on finds the first `bytes` of `block`, until the next call. On a GPU
  // that address changes only when blocks grow. The uploader keeps the memory, and leaves in `block` some
  // that it is done with, which may be none.
  virtual const std::byte* send(HostBlock& block, Index bytes) = 0;
};

std::unique_ptr<Uploader> make_uploader(Device& device);

// Only a build with CUDA has these.
std::unique_ptr<Uploader> make_cuda_uploader(Device& device);
void* allocate_pinned(Index bytes);
void release_pinned(void* data);

}  // namespace shoal
