#include "shoal/framework/device.h"

#include <algorithm>
#include <utility>

#include "shoal/framework/error.h"
#include "shoal/framework/profiler.h"

namespace shoal {

void* Device::allocate(Index bytes) {
  void* data = allocate_raw(bytes);
  ensure(data != nullptr,
         "{} is out of memory: {} more were needed on top of {}; lower train.batch_size or "
         "use more ranks",
         name(), describe_bytes(bytes), describe_bytes(live_bytes_));
  count_bytes(bytes);
  return data;
}

void Device::release(void* data, Index bytes) {
  if (data != nullptr) {
    release_raw(data);
    count_bytes(-bytes);
    ++layout_version_;
  }
}

void Device::count_bytes(Index change) {
  live_bytes_ += change;
  peak_bytes_ = std::max(peak_bytes_, live_bytes_);
}

void* Device::workspace(Index bytes) {
  Workspace& space = workspaces_[static_cast<std::size_t>(current_)];
  if (bytes > space.bytes) {
    const Workspace old = std::exchange(space, {});
    release(old.data, old.bytes);
    const Index roomy = bytes + bytes / 4;
    space = {allocate(roomy), roomy};
  }
  return space.data;
}

void Device::release_workspaces() {
  for (Workspace& space : workspaces_) {
    release(space.data, space.bytes);
    space = {};
  }
}

void Device::branch(Stream side, const std::function<void()>& work) {
  order(current_, side);
  carry_on(side, work);
}

void Device::carry_on(Stream side, const std::function<void()>& work) {
  if (!is_cuda()) {
    work();
    return;
  }
  branched_[static_cast<std::size_t>(side)] = true;
  const Stream parent = std::exchange(current_, side);
  try {
    const Span span = Span::continued();
    work();
  } catch (...) {
    current_ = parent;
    throw;
  }
  current_ = parent;
}

void Device::join(Stream side) {
  bool& branched = branched_[static_cast<std::size_t>(side)];
  if (branched) {
    order(side, current_);
    // Every later branch starts from the main stream, so what that has waited for, they have too.
    branched = current_ != Stream::main;
  }
}

std::string describe_bytes(Index bytes) {
  constexpr std::array<const char*, 5> kUnits{"bytes", "KiB", "MiB", "GiB", "TiB"};
  auto amount = static_cast<double>(bytes);
  std::size_t unit = 0;
  while (amount >= 1024 && unit + 1 < kUnits.size()) {
    amount /= 1024;
    ++unit;
  }
  return fmt::format("{:.{}f} {}", amount, unit == 0 ? 0 : 1, kUnits[unit]);
}

#if !SHOAL_HAS_CUDA
GpuCensus find_gpus() {
  return {0, "this program was built without CUDA"};
}

std::unique_ptr<Device> make_cuda_device(int /*ordinal*/) {
  fail("{}", find_gpus().obstacle);
}
#endif

}  // namespace shoal
