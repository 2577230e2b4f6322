// Lets a host, such as Python, cut long work short.
#pragma once

#include <functional>

#include "shoal/framework/error.h"

namespace shoal {

class Interrupted : public Error {
 public:
  Interrupted() : Error("interrupted") {}
};

// While it exists, the checks on this thread ask `has_come`, which is true once for each interruption.
class InterruptionSource {
 public:
  explicit InterruptionSource(std::function<bool()> has_come);
  InterruptionSource(const InterruptionSource&) = delete;
  InterruptionSource& operator=(const InterruptionSource&) = delete;
  ~InterruptionSource();

  bool has_come() const { return has_come_(); }
  // The one that this hides, or null.
  const InterruptionSource* outer() const { return outer_; }

 private:
  std::function<bool()> has_come_;
  const InterruptionSource* outer_;
};

// Long loops call this between two pieces of work, where they may also fail. Throws `Interrupted`.
void check_interruption();

}  // namespace shoal
