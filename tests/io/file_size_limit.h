#pragma once

#include <sys/resource.h>

#include <csignal>

#include "shoal/framework/base.h"

namespace shoal::testing {

// Stands in for a full disk: while it lives, this process cannot write past `bytes` in any file.
class FileSizeLimit {
 public:
  explicit FileSizeLimit(Index bytes) : handler_(std::signal(SIGXFSZ, SIG_IGN)) {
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
};

}  // namespace shoal::testing
