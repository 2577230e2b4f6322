#pragma once

#include <fmt/core.h>

#include <stdexcept>
#include <utility>

namespace shoal {

// A failure of the program or its surroundings. The command ends with status 1.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// Bad arguments, job, data or checkpoint. The command ends with status 2.
class InputError : public Error {
 public:
  using Error::Error;
};

template <class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) {
  throw Error(fmt::format(format, std::forward<Args>(args)...));
}

template <class... Args>
[[noreturn]] void refuse(fmt::format_string<Args...> format, Args&&... args) {
  throw InputError(fmt::format(format, std::forward<Args>(args)...));
}

// For what the program must get right.
template <class... Args>
void ensure(bool condition, fmt::format_string<Args...> format, Args&&... args) {
  if (!condition) {
    fail(format, std::forward<Args>(args)...);
  }
}

// For what the user must get right.
template <class... Args>
void require(bool condition, fmt::format_string<Args...> format, Args&&... args) {
  if (!condition) {
    refuse(format, std::forward<Args>(args)...);
  }
}

}  // namespace shoal
