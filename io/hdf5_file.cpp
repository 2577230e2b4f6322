#include "shoal/io/hdf5_file.h"

#include <fcntl.h>
#include <hdf5.h>

#include <algorithm>
#include <cstdlib>

#include "shoal/framework/error.h"
#include "shoal/io/durable_file.h"
#include "shoal/io/valid_utf8.h"

namespace shoal::hdf5 {
namespace {

Handle file_access(const Place& place) {
#if H5_VERSION_GE(1, 12, 1) || (H5_VERSION_GE(1, 10, 7) && !H5_VERSION_GE(1, 11, 0))
  prepare_library();
  Handle access = place.own(H5Pcreate(H5P_FILE_ACCESS), H5Pclose);
  place.check(H5Pset_file_locking(access.id(), false, true));
#else
  ::setenv("HDF5_USE_FILE_LOCKING", "FALSE", 0);
  prepare_library();
  Handle access = place.own(H5Pcreate(H5P_FILE_ACCESS), H5Pclose);
#endif
  place.check(H5Pset_fapl_sec2(access.id()));
  // With this buffer, a small write would fail only when its dataset closes, where nobody sees it.
  place.check(H5Pset_sieve_buf_size(access.id(), 0));
  return access;
}

// Creation properties that keep the time of writing out of the file.
Handle timeless(const Place& place, hid_t property_class) {
  Handle properties = place.own(H5Pcreate(property_class), H5Pclose);
  place.check(H5Pset_obj_track_times(properties.id(), false));
  return properties;
}

Handle utf8_named(const Place& place, hid_t property_class) {
  Handle properties = place.own(H5Pcreate(property_class), H5Pclose);
  place.check(H5Pset_char_encoding(properties.id(), H5T_CSET_UTF8));
  return properties;
}

Handle space_of(const Place& place, const Shape& shape) {
  if (shape.empty()) {
    return place.own(H5Screate(H5S_SCALAR), H5Sclose);
  }
  const std::vector<hsize_t> extents(shape.begin(), shape.end());
  return place.own(H5Screate_simple(static_cast<int>(extents.size()), extents.data(), nullptr), H5Sclose);
}

// The names of a virtual dataset's sources are patterns, in which % is special.
std::string literal_pattern(std::string_view name) {
  std::string pattern;
  for (const char character : name) {
    pattern.append(character == '%' ? 2 : 1, character);
  }
  return pattern;
}

template <class Info>
herr_t collect_name(hid_t /*owner*/, const char* name, const Info* /*info*/, void* names) {
  static_cast<std::vector<std::string>*>(names)->emplace_back(name);
  return 0;
}

}  // namespace

File::File(Handle handle, const Place& place)
    : handle_(std::move(handle)), name_(place.file), writing_(place.writing) {}

File File::open(const std::filesystem::path& path) {
  const Place place{path.string(), "", false};
  const Handle access = file_access(place);
  return {place.own(H5Fopen(path.c_str(), H5F_ACC_RDONLY, access.id()), H5Fclose), place};
}

File File::create(const std::filesystem::path& path) {
  const Place place{path.string(), "", true};
  const Handle access = file_access(place);
  // The structures of 1.8 carry checksums, and virtual datasets need those of 1.10.
  place.check(H5Pset_libver_bounds(access.id(), H5F_LIBVER_V18, H5F_LIBVER_V110));
  const Handle creation = timeless(place, H5P_FILE_CREATE);
  return {place.own(H5Fcreate(path.c_str(), H5F_ACC_EXCL, creation.id(), access.id()), H5Fclose), place};
}

void File::commit() {
  const Place place = at("");
  // An open dataset would put off the closing, and with it any failure.
  const auto open_datasets = place.check(H5Fget_obj_count(handle_.id(), H5F_OBJ_DATASET | H5F_OBJ_LOCAL));
  ensure(open_datasets == 0, "{} is committed while a dataset is open", name_);
  place.check(handle_.close());
  sync_path(name_);
}

void File::start_writeback() {
#ifdef __linux__
  void* descriptor = nullptr;
  at("").check(H5Fget_vfd_handle(handle_.id(), H5P_DEFAULT, &descriptor));
  // Only a hint: the sync in `commit` reports what fails.
  ::sync_file_range(*static_cast<int*>(descriptor), 0, 0, SYNC_FILE_RANGE_WRITE);
#endif
}

Index File::bytes() const {
  hsize_t size = 0;
  at("").check(H5Fget_filesize(handle_.id(), &size));
  return static_cast<Index>(size);
}

bool File::has(const std::string& path) const {
  // Asking for a link in a group that is absent is an error, so go one level at a time.
  std::size_t end = 0;
  while (end != std::string::npos) {
    end = path.find('/', end + 1);
    if (at(path).check(H5Lexists(handle_.id(), path.substr(0, end).c_str(), H5P_DEFAULT)) == 0) {
      return false;
    }
  }
  return true;
}

std::vector<std::string> File::children(const std::string& group) const {
  std::vector<std::string> names;
  at(group).check(H5Literate_by_name(handle_.id(), group.c_str(), H5_INDEX_NAME, H5_ITER_NATIVE, nullptr,
                                     collect_name<H5L_info_t>, &names, H5P_DEFAULT));
  std::sort(names.begin(), names.end());
  return names;
}

void File::create_group(const std::string& path) {
  create_parents(path + "/");
}

void File::create_parents(const std::string& path) {
  for (std::size_t end = path.find('/', 1); end != std::string::npos; end = path.find('/', end + 1)) {
    const Place place = at(path.substr(0, end));
    if (!has(place.object)) {
      const Handle link = utf8_named(place, H5P_LINK_CREATE);
      const Handle creation = timeless(place, H5P_GROUP_CREATE);
      place.own(H5Gcreate2(handle_.id(), place.object.c_str(), link.id(), creation.id(), H5P_DEFAULT),
                H5Gclose);
    }
  }
}

Handle File::make_dataset(const std::string& path, Type type, const Handle& space, const Handle& properties) {
  create_parents(path);
  const Place place = at(path);
  const Handle element = place.describe(type);
  const Handle link = utf8_named(place, H5P_LINK_CREATE);
  return place.own(H5Dcreate2(handle_.id(), path.c_str(), element.id(), space.id(), link.id(),
                              properties.id(), H5P_DEFAULT),
                   H5Dclose);
}

Dataset File::create_dataset(const std::string& path, Type type, const Shape& shape) {
  const Place place = at(path);
  return {make_dataset(path, type, space_of(place, shape), timeless(place, H5P_DATASET_CREATE)), place, type};
}

Dataset File::open_dataset(const std::string& path, Type type) const {
  const Place place = at(path);
  return {place.own(H5Dopen2(handle_.id(), path.c_str(), H5P_DEFAULT), H5Dclose), place, type};
}

void File::create_concatenation(const std::string& path, Type type, const Shape& row_shape,
                                std::span<const Part> parts) {
  const Place place = at(path);
  Shape shape{0};
  shape.insert(shape.end(), row_shape.begin(), row_shape.end());
  for (const Part& part : parts) {
    shape.front() += part.rows;
  }
  const Handle whole = space_of(place, shape);
  const Handle properties = timeless(place, H5P_DATASET_CREATE);

  // Empty parts get no mapping, and with no mapping at all the dataset is a plain, empty one.
  std::vector<hsize_t> start(shape.size());
  for (const Part& part : parts) {
    if (part.rows == 0) {
      continue;
    }
    shape.front() = part.rows;
    const std::vector<hsize_t> count(shape.begin(), shape.end());
    place.check(
        H5Sselect_hyperslab(whole.id(), H5S_SELECT_SET, start.data(), nullptr, count.data(), nullptr));
    const Handle source = space_of(place, shape);
    place.check(H5Pset_virtual(properties.id(), whole.id(), literal_pattern(part.file).c_str(),
                               literal_pattern(path).c_str(), source.id()));
    start.front() += count.front();
  }
  place.check(H5Sselect_all(whole.id()));
  make_dataset(path, type, whole, properties);
}

void File::write_attribute(const std::string& object, const std::string& name, Type type, const void* value) {
  const Place place = at(fmt::format("attribute '{}' of {}", name, object));
  const Handle owner = place.own(H5Oopen(handle_.id(), object.c_str(), H5P_DEFAULT), H5Oclose);
  const Handle element = place.describe(type);
  const Handle space = space_of(place, {});
  const Handle creation = utf8_named(place, H5P_ATTRIBUTE_CREATE);
  const Handle attribute = place.own(
      H5Acreate2(owner.id(), name.c_str(), element.id(), space.id(), creation.id(), H5P_DEFAULT), H5Aclose);
  place.check(H5Awrite(attribute.id(), element.id(), value));
}

void File::read_attribute(const std::string& object, const std::string& name, Type type, void* value) const {
  const Place place = at(fmt::format("attribute '{}' of {}", name, object));
  const Handle owner = place.own(H5Oopen(handle_.id(), object.c_str(), H5P_DEFAULT), H5Oclose);
  const Handle attribute = place.own(H5Aopen(owner.id(), name.c_str(), H5P_DEFAULT), H5Aclose);
  const Handle element = place.own(H5Aget_type(attribute.id()), H5Tclose);
  place.expect_type(element, type);
  const Handle space = place.own(H5Aget_space(attribute.id()), H5Sclose);
  if (H5Sget_simple_extent_npoints(space.id()) != 1) {
    place.raise("it is not a single value");
  }
  place.check(H5Aread(attribute.id(), element.id(), value));
}

void File::set_text_attribute(const std::string& object, const std::string& name, std::string_view value) {
  const std::string text = to_valid_utf8(value);
  const char* pointer = text.c_str();
  write_attribute(object, name, Type::text, static_cast<const void*>(&pointer));
}

std::string File::text_attribute(const std::string& object, const std::string& name) const {
  char* pointer = nullptr;
  read_attribute(object, name, Type::text, static_cast<void*>(&pointer));
  std::string text = pointer == nullptr ? "" : pointer;
  H5free_memory(pointer);
  return text;
}

std::vector<std::string> File::attribute_names(const std::string& object) const {
  std::vector<std::string> names;
  at(object).check(H5Aiterate_by_name(handle_.id(), object.c_str(), H5_INDEX_NAME, H5_ITER_NATIVE, nullptr,
                                      collect_name<H5A_info_t>, &names, H5P_DEFAULT));
  std::sort(names.begin(), names.end());
  return names;
}

}  // namespace shoal::hdf5
