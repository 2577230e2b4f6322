// Reads the reference vectors in the folder that SHOAL_GOLDEN names.
#pragma once

#include <hdf5.h>

#include <cstdlib>
#include <filesystem>

#include "shoal/framework/error.h"
#include "shoal/io/hdf5_file.h"
#include "support/devices.h"

namespace shoal::testing {

// One group of the file. HDF5 converts each dataset to the type that is asked for.
class Vectors {
 public:
  Vectors(const std::filesystem::path& file, const std::string& group)
      : file_(H5Fopen(file.c_str(), H5F_ACC_RDONLY, H5P_DEFAULT)),
        group_(H5Gopen2(file_, group.c_str(), H5P_DEFAULT)) {}
  Vectors(const Vectors&) = delete;
  Vectors& operator=(const Vectors&) = delete;

  ~Vectors() {
    H5Gclose(group_);
    H5Fclose(file_);
  }

  bool has(const std::string& name) const { return H5Lexists(group_, name.c_str(), H5P_DEFAULT) > 0; }
  std::vector<float> floats(const std::string& name) const { return read<float>(name, H5T_NATIVE_FLOAT); }
  std::vector<double> doubles(const std::string& name) const { return read<double>(name, H5T_NATIVE_DOUBLE); }
  std::vector<Index> integers(const std::string& name) const { return read<Index>(name, H5T_NATIVE_INT64); }

  std::vector<Index> shape(const std::string& name) const {
    const hid_t dataset = H5Dopen2(group_, name.c_str(), H5P_DEFAULT);
    const hid_t space = H5Dget_space(dataset);
    std::vector<hsize_t> sizes(H5Sget_simple_extent_ndims(space));
    H5Sget_simple_extent_dims(space, sizes.data(), nullptr);
    H5Sclose(space);
    H5Dclose(dataset);
    return {sizes.begin(), sizes.end()};
  }

  std::size_t element_bytes(const std::string& name) const {
    const hid_t dataset = H5Dopen2(group_, name.c_str(), H5P_DEFAULT);
    const hid_t type = H5Dget_type(dataset);
    const std::size_t bytes = H5Tget_size(type);
    H5Tclose(type);
    H5Dclose(dataset);
    return bytes;
  }

  double number(const char* name) const {
    const hid_t attribute = H5Aopen(group_, name, H5P_DEFAULT);
    double value = 0;
    ensure(H5Aread(attribute, H5T_NATIVE_DOUBLE, &value) >= 0, "cannot read attribute {}", name);
    H5Aclose(attribute);
    return value;
  }

 private:
  template <class T>
  std::vector<T> read(const std::string& name, hid_t type) const {
    ensure(has(name), "the case has no dataset {}", name);
    const hid_t dataset = H5Dopen2(group_, name.c_str(), H5P_DEFAULT);
    const hid_t space = H5Dget_space(dataset);
    std::vector<T> values(H5Sget_simple_extent_npoints(space));
    ensure(values.empty() || H5Dread(dataset, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, values.data()) >= 0,
           "cannot read {}", name);
    H5Sclose(space);
    H5Dclose(dataset);
    return values;
  }

  hid_t file_, group_;
};

class GoldenTest : public DeviceTest {
 protected:
  void SetUp() override {
    if (!std::filesystem::exists(folder())) {
      GTEST_SKIP() << "there are no reference vectors in " << folder()
                   << "; name their folder in SHOAL_GOLDEN";
    }
    DeviceTest::SetUp();
  }

  // With the reference kernels, and with the tuned ones.
  static void for_each_case(const char* file_name, const std::function<void(const Vectors&, bool)>& check) {
    const std::filesystem::path file = folder() / file_name;
    const std::vector<std::string> cases = hdf5::File::open(file).children("/");
    ASSERT_FALSE(cases.empty());
    for (const std::string& name : cases) {
      for (const bool tuned : {false, true}) {
        SCOPED_TRACE(name + (tuned ? ", tuned" : ", reference"));
        check(Vectors(file, name), tuned);
      }
    }
  }

 private:
  static std::filesystem::path folder() {
    const char* chosen = std::getenv("SHOAL_GOLDEN");
    return chosen != nullptr ? chosen : SHOAL_DEFAULT_GOLDEN;
  }
};

}  // namespace shoal::testing
