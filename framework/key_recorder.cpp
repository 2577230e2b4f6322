#include "shoal/framework/key_recorder.h"

#include <algorithm>
#include <utility>

namespace shoal {
namespace {

thread_local KeyRecorder* innermost = nullptr;

}  // namespace

KeyRecorder::KeyRecorder() : outer_(std::exchange(innermost, this)) {}

KeyRecorder::~KeyRecorder() {
  innermost = outer_;
}

KeyRecorder* KeyRecorder::current() {
  return innermost;
}

void KeyRecorder::note(KeyUse use) {
  const auto earlier = std::ranges::find_if(
      uses_, [&](const KeyUse& other) { return other.table == use.table && other.key == use.key; });
  if (earlier == uses_.end()) {
    uses_.push_back(std::move(use));
  } else if (!earlier->reading) {
    earlier->reading = std::move(use.reading);
  }
}

}  // namespace shoal
