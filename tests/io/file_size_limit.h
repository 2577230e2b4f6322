#pragma once

#include <hdf5.h>
#include <sys/resource.h>

#include <csignal>

#include "shoal/framework/base.h"

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/lsan_interface.h>
#endif

namespace shoal::testing {

// Stands in for a full disk: while it lives, this process cannot write past `bytes` in any file.
class FileSizeLimit {
 public:
  explicit FileSizeLimit(Index bytes) : handler_(std::signal(SIGXFSZ, SIG_IGN)) {
    H5garbage_collect();  // Else a leaked file would take along pooled blocks from before this scope.
    ::getrlimit(RLIMIT_FSIZE, &before_);
    const rlimit lowered{static_cast<rlim_t>(bytes), before_.rlim_max};
    ::setrlimit(RLIMIT_FSIZE, &lowered);
  }

  FileSizeLimit(const FileSizeLimit&) = delete;
  FileSizeLimit& operator=(const FileSizeLimit&) = delete;

  ~FileSizeLimit() {
    ::setrlimit(RLIMIT_FSIZE, &before_);
    std::signal(SIGXFSZ, handler_);
  }

 private:
  void (*handler_)(int);
  rlimit before_{};
#ifdef __SANITIZE_ADDRESS__
  // HDF5 never frees a file that it could not close, and offers no way to.
  __lsan::ScopedDisabler leaks_expected_;
#endif
};

}  // namespace shoal::testing
