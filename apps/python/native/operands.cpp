#include "operands.h"

#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <limits>

namespace shoal::python {

std::optional<Borrowed> borrow_if_given(nb::handle array, std::string name, const Site& site,
                                        Borrowed::Reach reach) {
  if (array.is_none()) {
    return std::nullopt;
  }
  return Borrowed(array, std::move(name), site, reach);
}

Borrowed borrow_matrix(nb::handle array, std::string name, const Site& site) {
  constexpr Index kMostRows = std::numeric_limits<std::int32_t>::max() - 1;
  constexpr Index kMostColumns = Index{1} << 20;
  Borrowed borrowed(array, std::move(name), site);
  const Tensor matrix = borrowed.expect_shape({Borrowed::kAny, Borrowed::kAny}).matrix();
  require(matrix.cols >= 1 && matrix.cols <= kMostColumns, "{}: expected 1 to {} columns, found {}",
          borrowed.name(), kMostColumns, matrix.cols);
  require(matrix.rows <= kMostRows, "{}: expected at most {} rows, found {}", borrowed.name(), kMostRows,
          matrix.rows);
  return borrowed;
}

Borrowed ResultMaker::add(const std::vector<Index>& shape, const std::string& type) {
  const nb::object array = make_(shape, type);
  arrays_.append(array);
  Borrowed result(array, "the result", site_);
  result.expect_type({type}).expect_shape(shape);
  return result;
}

std::vector<Index> read_integers(Device& device, const Borrowed& array) {
  if (array.type() == "int64") {
    return array.to_host<Index>(device);
  }
  const std::vector<std::int32_t> narrow = array.to_host<std::int32_t>(device);
  return {narrow.begin(), narrow.end()};
}

LoadableMatrix::LoadableMatrix(Device& device, const Borrowed& array, Loads loads)
    : copy_(device), view_(array.matrix()) {
  constexpr Index kSpareBytes = 32;
  const bool ends_with_a_load = loads == Loads::from_first_column && view_.cols == padded(view_.cols);
  const bool loads_exactly = device.is_cuda() && view_.type == DType::f32;
  if (loads_exactly || ends_with_a_load) {
    return;
  }
  device.copy(copy_.resize(array.bytes() + kSpareBytes), view_.data, array.bytes());
  view_.data = copy_.data();
}

}  // namespace shoal::python
