#include <cuda.h>

#include <vector>

#include "shoal/framework/activity.h"
#include "shoal/framework/cuda_support.h"
#include "shoal/framework/host_memory.h"

namespace shoal {
namespace {

#define SHOAL_DRIVER_ENTRY(name) decltype(::name)* name = driver_entry<decltype(::name)>(#name)
struct Driver {
  SHOAL_DRIVER_ENTRY(cuMemGetAllocationGranularity);
  SHOAL_DRIVER_ENTRY(cuMemAddressReserve);
  SHOAL_DRIVER_ENTRY(cuMemAddressFree);
  SHOAL_DRIVER_ENTRY(cuMemCreate);
  SHOAL_DRIVER_ENTRY(cuMemRelease);
  SHOAL_DRIVER_ENTRY(cuMemMap);
  SHOAL_DRIVER_ENTRY(cuMemUnmap);
  SHOAL_DRIVER_ENTRY(cuMemSetAccess);
};
#undef SHOAL_DRIVER_ENTRY

const Driver& driver() {
  static const Driver entries;
  return entries;
}

void check_driver(CUresult status, const char* action) {
  ensure(status != CUDA_ERROR_OUT_OF_MEMORY, "the GPU is out of memory");
  ensure(status == CUDA_SUCCESS, "the CUDA driver could not {} (error {})", action, static_cast<int>(status));
}

class CudaReservation final : public Reservation {
 public:
  CudaReservation(Device& device, int ordinal, Index bytes) : device_(device) {
    properties_.type = CU_MEM_ALLOCATION_TYPE_PINNED;
    properties_.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
    properties_.location.id = ordinal;
    std::size_t page = 0;
    check_driver(
        driver().cuMemGetAllocationGranularity(&page, &properties_, CU_MEM_ALLOC_GRANULARITY_RECOMMENDED),
        "report its page size");
    page_ = static_cast<Index>(page);
    reserved_ = round_up(bytes, page_);
    check_driver(driver().cuMemAddressReserve(&base_, reserved_, 0, 0, 0), "reserve address space");
  }

  CudaReservation(const CudaReservation&) = delete;
  CudaReservation& operator=(const CudaReservation&) = delete;

  ~CudaReservation() override {
    cudaDeviceSynchronize();
    CUdeviceptr start = base_;
    for (const Index bytes : pieces_) {
      driver().cuMemUnmap(start, bytes);
      start += bytes;
    }
    driver().cuMemAddressFree(base_, reserved_);
    device_.count_bytes(-committed_);
  }

  std::byte* data() const override { return reinterpret_cast<std::byte*>(base_); }

  void commit(Index bytes) override {
    const Index more = round_up(bytes, page_) - committed_;
    if (more <= 0) {
      return;
    }
    ensure(committed_ + more <= reserved_, "the GPU is out of memory");
    const Waiting waiting("the GPU's driver");
    const CUdeviceptr start = base_ + committed_;
    CUmemGenericAllocationHandle memory{};
    check_driver(driver().cuMemCreate(&memory, more, &properties_, 0), "allocate memory");
    const CUresult mapped = driver().cuMemMap(start, more, 0, memory, 0);
    driver().cuMemRelease(memory);  // The mapping keeps it alive.
    check_driver(mapped, "map memory");
    pieces_.push_back(more);
    committed_ += more;
    device_.count_bytes(more);
    const CUmemAccessDesc access{properties_.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    check_driver(driver().cuMemSetAccess(start, more, &access, 1), "open memory for access");
  }

 private:
  Device& device_;
  CUmemAllocationProp properties_{};
  CUdeviceptr base_ = 0;
  Index page_ = 0;
  Index reserved_ = 0;
  Index committed_ = 0;
  std::vector<Index> pieces_;
};

class PinnedReservation final : public Reservation {
 public:
  explicit PinnedReservation(Index bytes) : memory_(bytes, nullptr) {}
  PinnedReservation(const PinnedReservation&) = delete;
  PinnedReservation& operator=(const PinnedReservation&) = delete;

  ~PinnedReservation() override {
    cudaDeviceSynchronize();
    for (std::byte* piece : pieces_) {
      cudaHostUnregister(piece);
    }
  }

  std::byte* data() const override { return memory_.data(); }

  void commit(Index bytes) override {
    memory_.commit(bytes);
    if (memory_.committed() == pinned_) {
      return;
    }
    std::byte* piece = data() + pinned_;
    const cudaError_t status = cudaHostRegister(piece, memory_.committed() - pinned_, cudaHostRegisterMapped);
    cudaGetLastError();  // The caller may do without, and the next launch must not be blamed.
    check_cuda(status, "pin host memory");
    pieces_.push_back(piece);
    pinned_ = memory_.committed();
    void* seen_from_device = nullptr;
    check_cuda(cudaHostGetDevicePointer(&seen_from_device, piece, 0), "map host memory");
    ensure(seen_from_device == piece, "this GPU cannot reach host memory at the host's own addresses");
  }

 private:
  HostReservation memory_;
  Index pinned_ = 0;
  std::vector<std::byte*> pieces_;
};

}  // namespace

std::unique_ptr<Reservation> make_pinned_reservation(Index bytes) {
  return std::make_unique<PinnedReservation>(bytes);
}

std::unique_ptr<Reservation> make_cuda_reservation(Device& device, int ordinal, Index bytes) {
  return std::make_unique<CudaReservation>(device, ordinal, bytes);
}

}  // namespace shoal
