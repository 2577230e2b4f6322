#pragma once

#include <span>
#include <utility>
#include <vector>

#include "shoal/framework/device.h"

namespace shoal {

template <class T>
std::vector<T> download(Device& device, const T* data, Index count) {
  std::vector<T> host(static_cast<std::size_t>(count));
  device.copy(host.data(), data, count * Index{sizeof(T)});
  device.synchronize();
  return host;
}

template <class T>
void upload(Device& device, T* to, std::span<const T> from) {
  device.copy(to, from.data(), static_cast<Index>(from.size_bytes()));
  device.synchronize();
}

// An array that has grown once tends to grow again.
constexpr Index grown_capacity(Index capacity, Index count) {
  return capacity == 0 ? count : count + count / 4;
}

// Device memory that only ever grows, so that a steady step allocates nothing.
template <class T>
class Array {
 public:
  explicit Array(Device& device) : device_(&device) {}
  Array(Device& device, Index count) : device_(&device) { resize(count); }
  Array(Device& device, const std::vector<T>& values) : device_(&device) { assign(values); }

  Array(Array&& other) noexcept : device_(other.device_) { swap(other); }
  Array& operator=(Array&& other) noexcept {
    swap(other);
    return *this;
  }
  ~Array() { release(); }

  T* data() const { return data_; }
  Index size() const { return size_; }
  Index bytes() const { return size_ * kElementBytes; }

  // The contents are unspecified afterwards.
  T* resize(Index count) {
    if (count > capacity_) {
      const Index roomy = grown_capacity(capacity_, count);
      release();
      data_ = static_cast<T*>(device_->allocate(roomy * kElementBytes));
      capacity_ = roomy;
    }
    size_ = count;
    return data_;
  }

  void fill_bytes(int byte) { device_->fill(data_, byte, bytes()); }
  void assign(std::span<const T> values) { upload(*device_, resize(count_of(values)), values); }
  std::vector<T> to_host() const { return download(*device_, data_, size_); }

 private:
  static constexpr Index kElementBytes = sizeof(T);

  void release() {
    device_->release(std::exchange(data_, nullptr), std::exchange(capacity_, 0) * kElementBytes);
    size_ = 0;
  }

  void swap(Array& other) noexcept {
    std::swap(device_, other.device_);
    std::swap(data_, other.data_);
    std::swap(size_, other.size_);
    std::swap(capacity_, other.capacity_);
  }

  Device* device_;
  T* data_ = nullptr;
  Index size_ = 0;
  Index capacity_ = 0;
};

}  // namespace shoal
