#include <sys/mman.h>

#include <cstdlib>
#include <cstring>

#include "shoal/framework/blas_buffers.h"
#include "shoal/framework/device.h"
#include "shoal/framework/error.h"
#include "shoal/framework/gemm.h"
#include "shoal/framework/host_memory.h"
#include "shoal/framework/side_device.h"
#include "shoal/framework/wording.h"

namespace shoal {
namespace {

constexpr Index kCacheLine = 128;  // Of a GPU, which shared structures are aligned to.

class CpuDevice final : public Device {
 public:
  explicit CpuDevice(int threads) : threads_(threads) {}
  ~CpuDevice() override { release_workspaces(); }

  bool is_cuda() const override { return false; }
  int threads() const override { return threads_; }
  Index total_memory() const override { return total_host_memory(); }

  std::string name() const override { return fmt::format("CPU ({})", counted(threads_, "thread")); }

  std::unique_ptr<Reservation> reserve(Index bytes) override {
    return std::make_unique<HostReservation>(bytes, this);
  }

  void copy(void* to, const void* from, Index bytes) override {
    if (bytes > 0) {
      std::memcpy(to, from, bytes);
    }
  }

  void fill(void* data, int byte, Index bytes) override {
    if (bytes > 0) {
      std::memset(data, byte, bytes);
    }
  }

  void synchronize() override {}

 private:
  void* allocate_raw(Index wanted) override {
    const Index bytes = wanted + kSpareBytes;
    if (bytes < kHugePage) {
      return std::aligned_alloc(kCacheLine, round_up(bytes, kCacheLine));
    }
    // Rows are gathered at random, and small pages would make most of those reads miss the TLB.
    void* data = std::aligned_alloc(kHugePage, round_up(bytes, kHugePage));
    if (data != nullptr) {
      madvise(data, round_up(bytes, kHugePage), MADV_HUGEPAGE);
    }
    return data;
  }

  void release_raw(void* data) override { std::free(data); }

  int threads_;
};

}  // namespace

std::unique_ptr<Device> make_cpu_device(int threads) {
  make_blas_serial();
  reserve_blas_buffers(threads);
  return std::make_unique<CpuDevice>(threads);
}

std::unique_ptr<Device> make_cpu_side_device() {
  return std::make_unique<CpuDevice>(1);
}

}  // namespace shoal
