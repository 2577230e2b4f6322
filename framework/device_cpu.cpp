#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>

#include "shoal/framework/array.h"
#include "shoal/framework/device.h"
#include "shoal/framework/error.h"
#include "shoal/framework/gemm.h"

namespace shoal {
namespace {

constexpr Index kCacheLine = 64;
constexpr Index kSpareBytes = 32;  // A vector load may start at the last float.
constexpr Index kHugePage = Index{2} << 20;

class HostReservation final : public Reservation {
 public:
  HostReservation(Device& device, Index bytes)
      : device_(device), reserved_(round_up(bytes + kSpareBytes, kHugePage)) {
    void* address = mmap(nullptr, reserved_, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    ensure(address != MAP_FAILED, "cannot reserve {} of address space; raise `ulimit -v`",
           describe_bytes(reserved_));
    data_ = static_cast<std::byte*>(address);
    madvise(data_, reserved_, MADV_HUGEPAGE);
  }

  HostReservation(const HostReservation&) = delete;
  HostReservation& operator=(const HostReservation&) = delete;

  ~HostReservation() override {
    munmap(data_, reserved_);
    device_.count_bytes(-committed_);
  }

  std::byte* data() const override { return data_; }

  void commit(Index bytes) override {
    const Index wanted = round_up(bytes + kSpareBytes, kHugePage);
    if (wanted <= committed_) {
      return;
    }
    ensure(wanted <= reserved_ && mprotect(data_, wanted, PROT_READ | PROT_WRITE) == 0, "{} is out of memory",
           device_.name());
    device_.count_bytes(wanted - committed_);
    committed_ = wanted;
  }

 private:
  Device& device_;
  Index reserved_;
  Index committed_ = 0;
  std::byte* data_ = nullptr;
};

class HostUploader final : public Uploader {
 public:
  explicit HostUploader(Device& device) : block_(device) {}

  std::byte* stage(Index bytes) override { return block_.resize(bytes); }
  const std::byte* send() override { return block_.data(); }

 private:
  Array<std::byte> block_;
};

class CpuDevice final : public Device {
 public:
  explicit CpuDevice(int threads) : threads_(threads) { make_blas_serial(); }
  ~CpuDevice() override { release_workspaces(); }

  bool is_cuda() const override { return false; }
  int threads() const override { return threads_; }
  Index total_memory() const override { return sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE); }

  std::string name() const override {
    return fmt::format("CPU ({} thread{})", threads_, threads_ == 1 ? "" : "s");
  }

  std::unique_ptr<Reservation> reserve(Index bytes) override {
    return std::make_unique<HostReservation>(*this, bytes);
  }

  std::unique_ptr<Uploader> make_uploader() override { return std::make_unique<HostUploader>(*this); }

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
  return std::make_unique<CpuDevice>(threads);
}

}  // namespace shoal
