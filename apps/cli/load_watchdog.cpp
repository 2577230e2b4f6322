// OpenBLAS takes 128 MiB of address space for each CPU as it loads, and tries for ever if a limit denies it
// that. So under a limit, loading gets a few seconds of processor time, which is many times what it needs.
// Other libraries crash if they get no memory while they load.
#include <sys/time.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <string_view>

#include "shoal/framework/host_memory.h"

namespace {

constexpr int kSeconds = 3;
constexpr std::array kSignals{SIGPROF, SIGSEGV, SIGABRT};

bool watching = false;

extern "C" void give_up(int /*signal*/) {
  constexpr std::string_view kMessage =
      "shoal: error: cannot load within this memory limit, as OpenBLAS takes 128 MiB of address space for "
      "each CPU; raise `ulimit -d` and `ulimit -v`\n";
  [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, kMessage.data(), kMessage.size());
  _exit(1);
}

void set_timer(int seconds) {
  const itimerval once{{}, {seconds, 0}};
  setitimer(ITIMER_PROF, &once, nullptr);
}

void handle_signals(void (*handler)(int)) {
  for (const int signal : kSignals) {
    static_cast<void>(std::signal(signal, handler));
  }
}

void start_watching(int /*argc*/, char** /*argv*/, char** /*environment*/) {
  watching = shoal::address_space_is_limited();
  if (watching) {
    handle_signals(give_up);
    set_timer(kSeconds);
  }
}

__attribute__((section(".preinit_array"), used)) void (*before_libraries)(int, char**,
                                                                          char**) = start_watching;

__attribute__((constructor)) void stop_watching() {
  if (watching) {
    set_timer(0);
    handle_signals(SIG_DFL);
  }
}

}  // namespace
