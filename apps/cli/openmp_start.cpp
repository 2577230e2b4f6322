// GCC's OpenMP counts the usable CPUs once, as it loads, and lets its threads sleep between loops whenever
// it runs more of them than that. mpirun's default binding would make the count 1, although `claim_cores`
// widens it later. So the binding is lifted while the libraries load, and put back before `main`.
#include <sched.h>

#include <cstring>
#include <string_view>

namespace {

cpu_set_t launch_binding;
bool lifted = false;

// The C library has not set up `getenv` yet.
bool is_set(char** environment, std::string_view prefix) {
  for (char** entry = environment; *entry != nullptr; ++entry) {
    if (std::string_view(*entry).starts_with(prefix)) {
      return true;
    }
  }
  return false;
}

void lift_binding(int /*argc*/, char** /*argv*/, char** environment) {
  // With any of these, OpenMP places its threads on the CPUs that it sees now.
  const bool places_threads = is_set(environment, "OMP_PLACES=") || is_set(environment, "OMP_PROC_BIND=") ||
                              is_set(environment, "GOMP_CPU_AFFINITY=");
  if (places_threads || !is_set(environment, "OMPI_COMM_WORLD_SIZE=") ||
      sched_getaffinity(0, sizeof(launch_binding), &launch_binding) != 0) {
    return;
  }
  cpu_set_t all;
  std::memset(&all, 0xff, sizeof(all));
  lifted = sched_setaffinity(0, sizeof(all), &all) == 0;
}

__attribute__((section(".preinit_array"), used)) void (*before_libraries)(int, char**, char**) = lift_binding;

__attribute__((constructor)) void restore_binding() {
  if (lifted) {
    sched_setaffinity(0, sizeof(launch_binding), &launch_binding);
  }
}

}  // namespace
