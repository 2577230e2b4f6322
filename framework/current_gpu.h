#pragma once

namespace shoal {

// Makes a GPU this thread's while the object lives, for callers that change threads or use other GPUs.
class CurrentGpu {
 public:
  static constexpr int kNone = -1;

  // Does nothing with `kNone`.
  explicit CurrentGpu(int ordinal);
  CurrentGpu(const CurrentGpu&) = delete;
  CurrentGpu& operator=(const CurrentGpu&) = delete;
  ~CurrentGpu();

  // Of a thread that has opened a GPU.
  static int ordinal();

 private:
  void* earlier_context_ = nullptr;
};

}  // namespace shoal
