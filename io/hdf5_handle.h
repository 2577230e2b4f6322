// What the sources of the HDF5 wrapper share. Other code includes hdf5_file.h.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include "shoal/framework/error.h"

namespace shoal::hdf5 {

// The system would not let a file be read that is there, so its contents may be sound.
class Unreadable : public InputError {
 public:
  using InputError::InputError;
};

enum class Type : std::uint8_t { f32, f64, i64, u64, u32, u8, text };

// Owns one of the library's identifiers.
class Handle {
 public:
  using Close = int (*)(std::int64_t);

  Handle(std::int64_t id, Close closer) : id_(id), close_(closer) {}
  Handle(Handle&& other) noexcept : id_(std::exchange(other.id_, -1)), close_(other.close_) {}
  Handle& operator=(Handle&&) = delete;
  ~Handle() { close(); }

  std::int64_t id() const { return id_; }

  // Returns the library's status. It never tries twice: HDF5 crashes on closing what it failed to close.
  int close() { return id_ < 0 ? 0 : close_(std::exchange(id_, -1)); }

 private:
  std::int64_t id_;
  Close close_;
};

// The subject of some calls, which turns their failures into errors that name it.
struct Place {
  std::string file;
  std::string object;  // Empty for the file itself.
  bool writing = false;

  // An Error while writing, an InputError while reading.
  [[noreturn]] void raise(std::string_view reason) const;
  [[noreturn]] void raise_library_error() const;

  template <class Result>
  Result check(Result result) const {
    if (result < 0) {
      raise_library_error();
    }
    return result;
  }

  Handle own(std::int64_t id, Handle::Close closer) const { return {check(id), closer}; }

  // The library's description of `type`: little-endian, or a UTF-8 string of any length.
  Handle describe(Type type) const;
  void expect_type(const Handle& stored, Type type) const;
};

// Must come before a thread's first call to the library.
void prepare_library();

}  // namespace shoal::hdf5
