#include "shoal/engine/doctor/launch_check.h"

#include <dlfcn.h>
#include <fmt/core.h>

#include <cstdlib>
#include <fstream>
#include <sstream>

#include "shoal/comm/installation.h"
#include "shoal/framework/wording.h"

namespace shoal::doctor {
namespace {

// Builds of one version differ too.
std::string build_fingerprint() {
  std::ostringstream program;
  program << std::ifstream("/proc/self/exe", std::ios::binary).rdbuf();
  if (Dl_info library{}; dladdr(reinterpret_cast<void*>(&build_fingerprint), &library) != 0) {
    program << std::ifstream(library.dli_fname, std::ios::binary).rdbuf();
  }
  return fmt::format("{:08x}", static_cast<std::uint32_t>(std::hash<std::string_view>()(program.view())));
}

Finding check_program(Communicator& ranks, std::string_view version) {
  constexpr const char* kAdvice = "Give every host the same program, best from a shared folder.";
  const std::vector<std::string> versions = gather_texts(ranks, std::string(version));
  if (!all_agree(versions)) {
    return {Status::failed, "shoal", "the versions differ: " + by_rank(versions), kAdvice};
  }
  const std::vector<std::string> builds = gather_texts(ranks, build_fingerprint());
  if (!all_agree(builds)) {
    return {Status::warning, "shoal", fmt::format("the builds of {} differ: {}", version, by_rank(builds)),
            kAdvice};
  }
  return {Status::ok, "shoal", fmt::format("version {}, build {}", version, builds.front())};
}

// The innermost launcher's word counts.
long processes_started() {
  for (const char* name : {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"}) {
    if (const char* count = std::getenv(name)) {
      return std::strtol(count, nullptr, 10);
    }
  }
  return 1;
}

Finding check_mpi(const World& world) {
  const std::vector<std::string> libraries = gather_texts(world.all(), mpi_library());
  if (world.all().size() == 1 && processes_started() > 1) {
    return {Status::failed, "mpi",
            fmt::format("the launcher started {} processes, but this one is alone", processes_started()),
            fmt::format("Launch with the mpirun of {}, or with srun --mpi=pmix.", libraries.front())};
  }
  if (!all_agree(libraries)) {
    return {Status::failed, "mpi", "the libraries differ: " + by_rank(libraries),
            "Load the same MPI on every host; mpirun -x LD_LIBRARY_PATH passes yours on."};
  }
  const std::string job = world.launched() ? counted(world.all().size(), "rank") : "alone, with no launcher";
  return {Status::ok, "mpi", fmt::format("{}; {}", libraries.front(), job)};
}

}  // namespace

Findings check_launch(const World& world, std::string_view version) {
  return {check_program(world.all(), version), check_mpi(world)};
}

}  // namespace shoal::doctor
