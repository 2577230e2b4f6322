#pragma once

#include <map>
#include <vector>

#include "shoal/framework/device.h"

namespace shoal {

// Runs a step as a CUDA graph once its shape has been seen before. The first run of a shape is direct,
// and lets buffers grow; the second is recorded.
class Replayer {
 public:
  using Shape = std::vector<Index>;

  explicit Replayer(Device& device) : device_(device) {}

  // `step` must queue the same work whenever the shape is the same, and may be skipped on the host.
  void run(const Shape& shape, const std::function<void()>& step);

 private:
  Device& device_;
  Index layout_version_ = 0;
  std::map<Shape, std::unique_ptr<Recording>> seen_;
};

}  // namespace shoal
