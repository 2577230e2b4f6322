// What the libraries and the driver tell of themselves.
#pragma once

#include <string>

#include "shoal/framework/base.h"

namespace shoal {

// Such as "Open MPI v4.1.4". MPI need not have started.
std::string mpi_library();

struct GpuInstallation {
  std::string bus_id;
  Index free_bytes = 0;
  std::string driver;  // With the newest CUDA that it runs.
  std::string nccl;
};

// Of the GPU that this process has opened. Only a build with CUDA has it.
GpuInstallation gpu_installation();

}  // namespace shoal
