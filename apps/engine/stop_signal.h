// SIGUSR1 and SIGTERM ask a run to save and stop.
#pragma once

#include "shoal/framework/interruption.h"

namespace shoal {

constexpr int kStoppedOnSignal = 75;  // EX_TEMPFAIL: run it again.

// From now on, either signal ends the process at once with that status, unless a `StopRequests` exists.
void catch_stop_signals();

// For as long as there is something to lose: while it exists, a signal only leaves a request. So does
// the first interruption.
class StopRequests {
 public:
  StopRequests();
  StopRequests(const StopRequests&) = delete;
  StopRequests& operator=(const StopRequests&) = delete;
  ~StopRequests();

  // To this rank.
  static bool has_come();

 private:
  InterruptionSource interruptions_;
};

}  // namespace shoal
