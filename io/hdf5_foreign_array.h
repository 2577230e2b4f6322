#pragma once

#include "shoal/io/hdf5_dataset.h"

namespace shoal::hdf5 {

// A dataset that another program wrote, in any precision, byte order and layout. Values are converted as
// they are read, in whole rows.
class ForeignArray {
 public:
  enum class Kind : std::uint8_t { signed_integers, unsigned_integers, floats, text, other };

  Kind kind() const;
  const Shape& shape() const { return shape_; }

  // A number too large for a float becomes infinite.
  template <class T>
  std::vector<T> read(Index first_row, Index row_count) const {
    std::vector<T> values(elements_in(row_count));
    read_rows(place_.describe(type_of<T>()), first_row, row_count, values.data());
    return values;
  }

  // Text of fixed length comes without its padding.
  std::vector<std::string> read_text(Index first_row, Index row_count) const;

 private:
  friend class File;
  ForeignArray(const Handle& file, Place place);

  std::size_t elements_in(Index row_count) const;
  void read_rows(const Handle& element, Index first_row, Index row_count, void* values) const;
  std::vector<std::string> read_fixed_text(Index first_row, Index row_count) const;

  Place place_;
  Handle handle_;
  Handle stored_type_;
  Shape shape_;
};

}  // namespace shoal::hdf5
