#include "shoal/engine/stop_signal.h"

#include <unistd.h>

#include <atomic>
#include <csignal>

namespace shoal {
namespace {

std::atomic<bool> takes_requests = false;
std::atomic<bool> is_requested = false;

// Once a run has been asked to stop, a second signal does not cut that short.
void on_signal(int /*signal*/) {
  if (!takes_requests && !is_requested) {
    _exit(kStoppedOnSignal);
  }
  is_requested = true;
}

}  // namespace

void catch_stop_signals() {
  struct sigaction action{};
  action.sa_handler = on_signal;
  action.sa_flags = SA_RESTART;
  for (const int signal : {SIGUSR1, SIGTERM}) {
    sigaction(signal, &action, nullptr);
  }
}

StopRequests::StopRequests()
    : interruptions_([this] {
        const InterruptionSource* host = interruptions_.outer();
        return host != nullptr && host->has_come() && is_requested.exchange(true);
      }) {
  is_requested = false;
  takes_requests = true;
}

StopRequests::~StopRequests() {
  takes_requests = false;
}

bool StopRequests::has_come() {
  check_interruption();
  return is_requested;
}

}  // namespace shoal
