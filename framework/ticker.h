#pragma once

#include <chrono>
#include <functional>
#include <thread>

namespace shoal {

// Calls a function on a thread of its own, with a pause before each call, until it is destroyed.
class Ticker {
 public:
  Ticker(std::chrono::duration<double> pause, std::function<void()> tick);

 private:
  std::jthread thread_;
};

}  // namespace shoal
