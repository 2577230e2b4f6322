#include "shoal/io/hdf5_foreign_array.h"

#include <hdf5.h>

#include <array>

#include "shoal/framework/error.h"

namespace shoal::hdf5 {
namespace {

// h5py's chunks are tall and narrow. With the default cache of 1 MiB, each would be unpacked many times.
constexpr std::size_t kChunkCacheBytes = std::size_t{64} << 20U;
constexpr std::size_t kChunkCacheSlots = 10007;

Handle open_cached(const Handle& file, const Place& place) {
  const Handle access = place.own(H5Pcreate(H5P_DATASET_ACCESS), H5Pclose);
  place.check(H5Pset_chunk_cache(access.id(), kChunkCacheSlots, kChunkCacheBytes, 1.0));
  return place.own(H5Dopen2(file.id(), place.object.c_str(), access.id()), H5Dclose);
}

// For a filter that it lacks, the library's own message speaks only of a plugin folder.
void require_known_filters(const Handle& dataset, const Place& place) {
  const Handle creation = place.own(H5Dget_create_plist(dataset.id()), H5Pclose);
  const auto filters = static_cast<unsigned>(place.check(H5Pget_nfilters(creation.id())));
  for (unsigned number = 0; number < filters; ++number) {
    std::array<char, 32> name{};
    const H5Z_filter_t filter = place.check(H5Pget_filter2(creation.id(), number, nullptr, nullptr, nullptr,
                                                           name.size() - 1, name.data(), nullptr));
    if (H5Zfilter_avail(filter) <= 0) {
      place.raise(fmt::format("it is compressed with filter {} '{}': save it plain or with gzip", filter,
                              name.data()));
    }
  }
}

}  // namespace

ForeignArray::ForeignArray(const Handle& file, Place place)
    : place_(std::move(place)),
      handle_(open_cached(file, place_)),
      stored_type_(place_.own(H5Dget_type(handle_.id()), H5Tclose)) {
  require_known_filters(handle_, place_);
  const Handle space = place_.own(H5Dget_space(handle_.id()), H5Sclose);
  std::vector<hsize_t> extents(H5S_MAX_RANK);
  const int axes = place_.check(H5Sget_simple_extent_dims(space.id(), extents.data(), nullptr));
  shape_.assign(extents.begin(), extents.begin() + axes);
}

ForeignArray::Kind ForeignArray::kind() const {
  switch (H5Tget_class(stored_type_.id())) {
    case H5T_INTEGER:
      return H5Tget_sign(stored_type_.id()) == H5T_SGN_NONE ? Kind::unsigned_integers : Kind::signed_integers;
    case H5T_FLOAT:
      return Kind::floats;
    case H5T_STRING:
      return Kind::text;
    default:
      return Kind::other;
  }
}

std::size_t ForeignArray::elements_in(Index row_count) const {
  Index elements = row_count;
  for (std::size_t axis = 1; axis < shape_.size(); ++axis) {
    elements *= shape_[axis];
  }
  return static_cast<std::size_t>(elements);
}

void ForeignArray::read_rows(const Handle& element, Index first_row, Index row_count, void* values) const {
  ensure(!shape_.empty(), "{}: {} has no rows to read", place_.file, place_.object);
  std::vector<hsize_t> start(shape_.size());
  std::vector<hsize_t> count(shape_.begin(), shape_.end());
  start.front() = static_cast<hsize_t>(first_row);
  count.front() = static_cast<hsize_t>(row_count);

  const auto axes = static_cast<int>(count.size());
  const Handle in_memory = place_.own(H5Screate_simple(axes, count.data(), nullptr), H5Sclose);
  const Handle in_file = place_.own(H5Dget_space(handle_.id()), H5Sclose);
  place_.check(
      H5Sselect_hyperslab(in_file.id(), H5S_SELECT_SET, start.data(), nullptr, count.data(), nullptr));
  place_.check(H5Dread(handle_.id(), element.id(), in_memory.id(), in_file.id(), H5P_DEFAULT, values));
}

std::vector<std::string> ForeignArray::read_fixed_text(Index first_row, Index row_count) const {
  // The library turns padding of any kind into a terminator, given a byte more to hold it.
  const std::size_t size = H5Tget_size(stored_type_.id()) + 1;
  const Handle terminated = place_.own(H5Tcopy(stored_type_.id()), H5Tclose);
  place_.check(H5Tset_size(terminated.id(), size));
  place_.check(H5Tset_strpad(terminated.id(), H5T_STR_NULLTERM));

  std::vector<char> bytes(elements_in(row_count) * size);
  read_rows(terminated, first_row, row_count, bytes.data());
  std::vector<std::string> texts;
  for (std::size_t offset = 0; offset < bytes.size(); offset += size) {
    texts.emplace_back(&bytes[offset]);
  }
  return texts;
}

std::vector<std::string> ForeignArray::read_text(Index first_row, Index row_count) const {
  if (place_.check(H5Tis_variable_str(stored_type_.id())) == 0) {
    return read_fixed_text(first_row, row_count);
  }
  // Read in the stored type, since the library does not convert between ASCII and UTF-8.
  std::vector<char*> pointers(elements_in(row_count));
  read_rows(stored_type_, first_row, row_count, static_cast<void*>(pointers.data()));
  return take_texts(pointers);
}

}  // namespace shoal::hdf5
