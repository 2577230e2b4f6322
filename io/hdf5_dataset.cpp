#include "shoal/io/hdf5_dataset.h"

#include <hdf5.h>

#include <algorithm>
#include <functional>
#include <numeric>

#include "shoal/framework/error.h"
#include "shoal/io/valid_utf8.h"

namespace shoal::hdf5 {
namespace {

// Some systems and versions of the library fail on one transfer of 2 GiB. This is far below, and as fast.
constexpr hsize_t kMostSlabElements = hsize_t{1} << 22U;

// Keeps a size in bytes far from overflow.
constexpr Index kMostElements = Index{1} << 56U;

// A box in an array that is one stretch in row-major order.
struct Slab {
  std::vector<hsize_t> start;
  std::vector<hsize_t> count;

  hsize_t elements() const {
    return std::accumulate(count.begin(), count.end(), hsize_t{1}, std::multiplies<>());
  }
};

// Halves `whole` along its outermost axes, since even one row may be too large. Keeps the order.
std::vector<Slab> split_small(const Slab& whole) {
  std::vector<Slab> small;
  std::vector<Slab> waiting{whole};
  while (!waiting.empty()) {
    Slab front = std::move(waiting.back());
    waiting.pop_back();
    if (front.elements() <= kMostSlabElements) {
      small.push_back(std::move(front));
      continue;
    }
    std::size_t axis = 0;
    while (front.count[axis] == 1) {
      ++axis;
    }
    Slab back = front;
    front.count[axis] /= 2;
    back.start[axis] += front.count[axis];
    back.count[axis] -= front.count[axis];
    waiting.push_back(std::move(back));
    waiting.push_back(std::move(front));
  }
  return small;
}

}  // namespace

Dataset::Dataset(Handle handle, Place place, Type type)
    : handle_(std::move(handle)), place_(std::move(place)), type_(type) {
  place_.expect_type(place_.own(H5Dget_type(handle_.id()), H5Tclose), type);

  const Handle space = place_.own(H5Dget_space(handle_.id()), H5Sclose);
  std::vector<hsize_t> extents(H5S_MAX_RANK);
  const int axes = place_.check(H5Sget_simple_extent_dims(space.id(), extents.data(), nullptr));
  shape_.assign(extents.begin(), extents.begin() + axes);

  Index bound = 1;
  for (std::size_t axis = 0; axis < shape_.size(); ++axis) {
    if (shape_[axis] < 0 || shape_[axis] > kMostElements / bound) {
      place_.raise("it is too large");
    }
    bound *= std::max<Index>(shape_[axis], 1);
    row_elements_ *= axis == 0 ? 1 : shape_[axis];
  }
}

Index Dataset::elements_in(Index first_row, Index row_count) const {
  if (first_row < 0 || row_count < 0 || row_count > rows() - first_row) {
    place_.raise(fmt::format("{} rows from row {} are not among its {}", row_count, first_row, rows()));
  }
  return row_count * row_elements_;
}

// Calls `move(type, memory space, file space, offset in bytes)` for each slab of the rows.
template <class Move>
void Dataset::in_slabs(Type type, Index first_row, Index row_count, const Move& move) const {
  ensure(type == type_, "{}: {} is used with another type than its own", place_.file, place_.object);
  if (elements_in(first_row, row_count) == 0) {
    return;
  }
  const Handle element = place_.describe(type);
  if (shape_.empty()) {
    place_.check(move(element.id(), H5S_ALL, H5S_ALL, 0));
    return;
  }
  Slab whole{std::vector<hsize_t>(shape_.size()), {shape_.begin(), shape_.end()}};
  whole.start.front() = static_cast<hsize_t>(first_row);
  whole.count.front() = static_cast<hsize_t>(row_count);

  const Handle in_file = place_.own(H5Dget_space(handle_.id()), H5Sclose);
  std::size_t offset = 0;
  for (const Slab& slab : split_small(whole)) {
    const auto axes = static_cast<int>(slab.count.size());
    const Handle in_memory = place_.own(H5Screate_simple(axes, slab.count.data(), nullptr), H5Sclose);
    place_.check(H5Sselect_hyperslab(in_file.id(), H5S_SELECT_SET, slab.start.data(), nullptr,
                                     slab.count.data(), nullptr));
    place_.check(move(element.id(), in_memory.id(), in_file.id(), offset));
    offset += slab.elements() * H5Tget_size(element.id());
  }
}

void Dataset::write_rows(Type type, Index first_row, Index elements, const void* values) {
  const Index row_count = row_elements_ == 0 ? 0 : elements / row_elements_;
  if (row_count * row_elements_ != elements) {
    place_.raise(fmt::format("{} values are not whole rows of {}", elements, row_elements_));
  }
  in_slabs(type, first_row, row_count, [&](hid_t element, hid_t memory, hid_t file, std::size_t offset) {
    const std::byte* from = static_cast<const std::byte*>(values) + offset;
    return H5Dwrite(handle_.id(), element, memory, file, H5P_DEFAULT, from);
  });
}

void Dataset::read_rows(Type type, Index first_row, Index row_count, void* values) const {
  in_slabs(type, first_row, row_count, [&](hid_t element, hid_t memory, hid_t file, std::size_t offset) {
    std::byte* to = static_cast<std::byte*>(values) + offset;
    return H5Dread(handle_.id(), element, memory, file, H5P_DEFAULT, to);
  });
}

void Dataset::write_text(Index first_row, std::span<const std::string> values) {
  std::vector<std::string> texts(values.size());
  std::vector<const char*> pointers(values.size());
  for (std::size_t i = 0; i < values.size(); ++i) {
    texts[i] = to_valid_utf8(values[i]);
    pointers[i] = texts[i].c_str();
  }
  write_rows(Type::text, first_row, count_of(pointers), static_cast<const void*>(pointers.data()));
}

std::vector<std::string> take_texts(std::span<char* const> pointers) {
  std::vector<std::string> texts;
  texts.reserve(pointers.size());
  for (char* pointer : pointers) {
    texts.emplace_back(pointer == nullptr ? "" : pointer);
    H5free_memory(pointer);
  }
  return texts;
}

std::vector<std::string> Dataset::read_text(Index first_row, Index row_count) const {
  std::vector<char*> pointers(static_cast<std::size_t>(elements_in(first_row, row_count)));
  read_rows(Type::text, first_row, row_count, static_cast<void*>(pointers.data()));
  return take_texts(pointers);
}

}  // namespace shoal::hdf5
