// HDF5 files, with ownership and exceptions. The library is seldom built for threads: use one at a time.
#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "shoal/io/hdf5_dataset.h"
#include "shoal/io/hdf5_foreign_array.h"

namespace shoal::hdf5 {

// Objects are named by absolute paths, such as "/tables/item/ids"; missing groups on the way are made.
// Failures name the file and the object: an InputError in an opened file, an Error in a created one.
// No file is locked, and the same calls write the same bytes.
class File {
 public:
  static File open(const std::filesystem::path& path);
  static File create(const std::filesystem::path& path);  // Never overwrites.

  // Ends a created file, after all its datasets: it is whole and on the disk only once this returns.
  void commit();

  // Sets the disk to work on what is written so far, which leaves less for `commit` to wait for.
  void start_writeback();

  const std::string& name() const { return name_; }
  Index bytes() const;

  bool has(const std::string& path) const;
  std::vector<std::string> children(const std::string& group) const;  // Sorted.
  void create_group(const std::string& path);

  Dataset create_dataset(const std::string& path, Type type, const Shape& shape);
  Dataset open_dataset(const std::string& path, Type type) const;
  ForeignArray open_foreign(const std::string& path) const { return {handle_, at(path)}; }

  // A virtual dataset that shows, one after another, the datasets at `path` in files beside this one.
  struct Part {
    std::string file;
    Index rows = 0;
  };
  void create_concatenation(const std::string& path, Type type, const Shape& row_shape,
                            std::span<const Part> parts);

  // Attributes hold one value. Text has any length, and is written as in `Dataset::write_text`.
  template <class T>
  void set_attribute(const std::string& object, const std::string& name, T value) {
    write_attribute(object, name, type_of<T>(), &value);
  }

  template <class T>
  T attribute(const std::string& object, const std::string& name) const {
    T value{};
    read_attribute(object, name, type_of<T>(), &value);
    return value;
  }

  void set_text_attribute(const std::string& object, const std::string& name, std::string_view value);
  std::string text_attribute(const std::string& object, const std::string& name) const;
  std::vector<std::string> attribute_names(const std::string& object) const;  // Sorted.

 private:
  File(Handle handle, const Place& place);

  Place at(std::string object) const { return {name_, std::move(object), writing_}; }
  void create_parents(const std::string& path);
  Handle make_dataset(const std::string& path, Type type, const Handle& space, const Handle& properties);
  void write_attribute(const std::string& object, const std::string& name, Type type, const void* value);
  void read_attribute(const std::string& object, const std::string& name, Type type, void* value) const;

  Handle handle_;
  std::string name_;
  bool writing_;
};

}  // namespace shoal::hdf5
