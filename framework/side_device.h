#pragma once

#include "shoal/framework/device.h"

namespace shoal {

// A second way to a device's memory, for another thread, whose work is in no order with the device's own.
// That thread must not allocate through it: releasing would wait for the first one's work, or spoil a
// recording.
class SideDevice {
 public:
  // On the thread that uses `device`.
  explicit SideDevice(const Device& device);

  // On the other thread.
  Device& enter();

 private:
  int gpu_ = -1;
  std::unique_ptr<Device> device_;
};

// One thread, with no memory set aside for matrix products.
std::unique_ptr<Device> make_cpu_side_device();

}  // namespace shoal
