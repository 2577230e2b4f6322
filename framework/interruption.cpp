#include "shoal/framework/interruption.h"

namespace shoal {
namespace {

thread_local const InterruptionSource* innermost = nullptr;

}  // namespace

InterruptionSource::InterruptionSource(std::function<bool()> has_come)
    : has_come_(std::move(has_come)), outer_(std::exchange(innermost, this)) {}

InterruptionSource::~InterruptionSource() {
  innermost = outer_;
}

void check_interruption() {
  if (innermost != nullptr && innermost->has_come()) {
    throw Interrupted();
  }
}

}  // namespace shoal
