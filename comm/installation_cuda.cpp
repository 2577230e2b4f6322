#include <nccl.h>

#include <array>
#include <cctype>
#include <fstream>

#include "shoal/comm/installation.h"
#include "shoal/framework/cuda_support.h"
#include "shoal/framework/current_gpu.h"

namespace shoal {
namespace {

// CUDA does not tell it. A container may hide the file.
std::string kernel_module_version() {
  std::ifstream file("/proc/driver/nvidia/version");
  for (std::string word; file >> word && word != "GCC";) {
    if (std::isdigit(static_cast<unsigned char>(word.front())) != 0 && word.find('.') != std::string::npos) {
      return word;
    }
  }
  return "";
}

std::string driver_version() {
  int cuda = 0;
  check_cuda(cudaDriverGetVersion(&cuda), "tell the driver's version");
  const std::string module = kernel_module_version();
  return fmt::format("{}{}for CUDA {}.{}", module, module.empty() ? "" : " ", cuda / 1000, cuda % 1000 / 10);
}

std::string nccl_version() {
  int code = 0;
  ensure(ncclGetVersion(&code) == ncclSuccess, "NCCL could not tell its version");
  return fmt::format("{}.{}.{}", code / 10000, code / 100 % 100, code % 100);
}

}  // namespace

GpuInstallation gpu_installation() {
  const int ordinal = CurrentGpu::ordinal();
  std::array<char, 32> bus_id{};
  check_cuda(cudaDeviceGetPCIBusId(bus_id.data(), static_cast<int>(bus_id.size()), ordinal),
             "describe the GPU");
  std::size_t free_bytes = 0;
  std::size_t total_bytes = 0;
  check_cuda(cudaMemGetInfo(&free_bytes, &total_bytes), "measure the GPU's memory");
  return {bus_id.data(), static_cast<Index>(free_bytes), driver_version(), nccl_version()};
}

}  // namespace shoal
