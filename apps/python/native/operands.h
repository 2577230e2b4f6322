// What the functions on arrays do with their arguments and results.
#pragma once

#include <optional>

#include "arrays.h"
#include "shoal/framework/array.h"

namespace shoal::python {

// Nothing for None.
std::optional<Borrowed> borrow_if_given(nb::handle array, std::string name, const Site& site,
                                        Borrowed::Reach reach = Borrowed::Reach::site);

// Of two dims and a floating type, with some columns, and with extents that the kernels can count.
Borrowed borrow_matrix(nb::handle array, std::string name, const Site& site);

// Makes the arrays for a call's results through Python's `make(shape, dtype)`.
class ResultMaker {
 public:
  ResultMaker(nb::handle make, const Site& site) : make_(make), site_(site) {}

  Borrowed add(const std::vector<Index>& shape, const std::string& type);
  nb::tuple all() const { return nb::tuple(arrays_); }

 private:
  nb::handle make_;
  const Site& site_;
  nb::list arrays_;
};

// The rest is for use within `run_alone`.

// An array of int32 or int64.
std::vector<Index> read_integers(Device& device, const Borrowed& array);

// Kernels load eight columns at once, also at the end of a matrix, where a lent array has no bytes to spare.
// So this is a copy, unless no load can pass the end.
class LoadableMatrix {
 public:
  enum class Loads : std::uint8_t { from_first_column, from_any_column };

  LoadableMatrix(Device& device, const Borrowed& array, Loads loads = Loads::from_first_column);

  const Tensor& view() const { return view_; }

 private:
  Array<std::byte> copy_;
  Tensor view_;
};

}  // namespace shoal::python
