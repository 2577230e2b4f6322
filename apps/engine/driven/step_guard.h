#pragma once

#include <functional>
#include <string>

#include "shoal/framework/error.h"

namespace shoal {

// A step that fails halfway leaves some weights changed and some rows without values. A program ends then,
// but a caller that catches the error must not go on to use or save them.
class StepGuard {
 public:
  void require_whole() const {
    ensure(failure_.empty(), "an earlier step has failed halfway ({}); load a checkpoint to go on", failure_);
  }

  void run(const std::function<void()>& step) {
    require_whole();
    try {
      step();
    } catch (const std::exception& error) {
      failure_ = error.what();
      throw;
    }
  }

 private:
  std::string failure_;
};

}  // namespace shoal
