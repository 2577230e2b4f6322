#include "shoal/io/hdf5_handle.h"

#include <hdf5.h>

#include <array>
#include <bit>
#include <cerrno>
#include <charconv>
#include <type_traits>

namespace shoal::hdf5 {
namespace {

static_assert(std::is_same_v<hid_t, std::int64_t>, "HDF5 1.10 or later is needed");
static_assert(std::endian::native == std::endian::little, "arrays have the same bytes in memory and on disk");

std::string innermost_error() {
  std::string reason;
  const auto keep_first = [](unsigned depth, const H5E_error2_t* entry, void* result) -> herr_t {
    if (depth == 0 && entry->desc != nullptr) {
      *static_cast<std::string*>(result) = entry->desc;
    }
    return 0;
  };
  H5Ewalk2(H5E_DEFAULT, H5E_WALK_UPWARD, keep_first, &reason);
  return reason;
}

bool blames_the_system(const std::string& reason) {
  constexpr std::string_view kQuote = "errno = ";
  const std::size_t found = reason.rfind(kQuote);
  int number = 0;
  if (found != std::string::npos) {
    std::from_chars(reason.data() + found + kQuote.size(), reason.data() + reason.size(), number);
  }
  return number != 0 && number != ENOENT && number != ENOTDIR && number != EISDIR && number != EINVAL;
}

// Cut down to the system's message, if it quotes one.
std::string in_short(const std::string& reason) {
  constexpr std::string_view kQuote = "error message = '";
  if (const std::size_t found = reason.rfind(kQuote); found != std::string::npos) {
    const std::size_t start = found + kQuote.size();
    return reason.substr(start, reason.find('\'', start) - start);
  }
  return reason.empty() ? "HDF5 gave no reason" : reason;
}

hid_t predefined(Type type) {
  switch (type) {
    case Type::f32:
      return H5T_IEEE_F32LE;
    case Type::f64:
      return H5T_IEEE_F64LE;
    case Type::i64:
      return H5T_STD_I64LE;
    case Type::u64:
      return H5T_STD_U64LE;
    case Type::u32:
      return H5T_STD_U32LE;
    case Type::u8:
      return H5T_STD_U8LE;
    default:
      return H5T_C_S1;
  }
}

}  // namespace

void Place::raise(std::string_view reason) const {
  const std::string subject = object.empty() ? "the file" : object;
  if (writing) {
    fail("{}: cannot write {}: {}", file, subject, reason);
  }
  refuse("{}: cannot read {}: {}", file, subject, reason);
}

void Place::raise_library_error() const {
  const std::string reason = innermost_error();
  try {
    raise(in_short(reason));
  } catch (const InputError& error) {
    if (blames_the_system(reason)) {
      throw Unreadable(error.what());
    }
    throw;
  }
}

Handle Place::describe(Type type) const {
  Handle description = own(H5Tcopy(predefined(type)), H5Tclose);
  if (type == Type::text) {
    check(H5Tset_size(description.id(), H5T_VARIABLE));
    check(H5Tset_cset(description.id(), H5T_CSET_UTF8));
  }
  return description;
}

void Place::expect_type(const Handle& stored, Type type) const {
  const htri_t matches =
      type == Type::text ? H5Tis_variable_str(stored.id()) : H5Tequal(stored.id(), predefined(type));
  if (check(matches) == 0) {
    constexpr std::array kNames{"float32", "float64", "int64", "uint64", "uint32", "uint8", "text"};
    raise(fmt::format("its type is not {}", kNames.at(static_cast<std::size_t>(type))));
  }
}

void prepare_library() {
  // The library's exit handler closes again any file that failed to close, as on a full disk, and crashes.
  [[maybe_unused]] static const herr_t once = H5dont_atexit();
  H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr);
}

}  // namespace shoal::hdf5
