#pragma once

#include <concepts>
#include <span>
#include <string>
#include <vector>

#include "shoal/framework/base.h"
#include "shoal/io/hdf5_handle.h"

namespace shoal::hdf5 {

using Shape = std::vector<Index>;

template <class T>
constexpr Type type_of() {
  if constexpr (std::same_as<T, float>) {
    return Type::f32;
  } else if constexpr (std::same_as<T, double>) {
    return Type::f64;
  } else if constexpr (std::same_as<T, std::int64_t>) {
    return Type::i64;
  } else if constexpr (std::same_as<T, std::uint64_t>) {
    return Type::u64;
  } else if constexpr (std::same_as<T, std::uint32_t>) {
    return Type::u32;
  } else {
    static_assert(std::same_as<T, char>, "no HDF5 type is chosen for T");
    return Type::u8;
  }
}

// An array in a File, moved in whole rows. A row is one index of the first axis; a scalar is one row.
class Dataset {
 public:
  const Shape& shape() const { return shape_; }
  Index rows() const { return shape_.empty() ? 1 : shape_.front(); }

  template <class T>
  void write(Index first_row, std::span<const T> values) {
    write_rows(type_of<T>(), first_row, count_of(values), values.data());
  }

  template <class T>
  std::vector<T> read(Index first_row, Index row_count) const {
    std::vector<T> values(static_cast<std::size_t>(elements_in(first_row, row_count)));
    read_rows(type_of<T>(), first_row, row_count, values.data());
    return values;
  }

  // What is not UTF-8 is written as `to_valid_utf8` spells it, so that every reader can decode it.
  void write_text(Index first_row, std::span<const std::string> values);
  std::vector<std::string> read_text(Index first_row, Index row_count) const;

 private:
  friend class File;
  Dataset(Handle handle, Place place, Type type);

  Index elements_in(Index first_row, Index row_count) const;
  void write_rows(Type type, Index first_row, Index elements, const void* values);
  void read_rows(Type type, Index first_row, Index row_count, void* values) const;

  template <class Move>
  void in_slabs(Type type, Index first_row, Index row_count, const Move& move) const;

  Handle handle_;
  Place place_;
  Type type_;
  Shape shape_;
  Index row_elements_ = 1;
};

// Copies the strings that a read has allocated, and frees them.
std::vector<std::string> take_texts(std::span<char* const> pointers);

}  // namespace shoal::hdf5
