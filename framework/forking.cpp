#include "shoal/framework/forking.h"

#include <pthread.h>

namespace shoal {

int usable_threads(int wanted) {
  static bool has_lost_threads = false;
  if (wanted > 1) {
    [[maybe_unused]] static const int watch =
        pthread_atfork(nullptr, nullptr, [] { has_lost_threads = true; });
  }
  return has_lost_threads ? 1 : wanted;
}

}  // namespace shoal
