// Arrays of NumPy, PyTorch and others, lent through DLPack. Python makes the arrays for results too.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <initializer_list>
#include <span>

#include "runtime.h"
#include "shoal/framework/tensor.h"

namespace shoal::python {

namespace nb = nanobind;

// The GPU that holds an array, or CurrentGpu::kNone.
int gpu_of(nb::handle array, std::string_view name);

// A contiguous array. It is made and destroyed with the GIL, and may be used without. A wrong type is a
// TypeError, and a wrong shape or device an InputError; both begin with `name`.
class Borrowed {
 public:
  static constexpr Index kAny = -1;

  enum class Reach : std::uint8_t { site, site_or_host };

  // On a GPU, the site's work waits for what the owner has queued, unless it is given as a capsule.
  Borrowed(nb::handle array, std::string name, const Site& site, Reach reach = Reach::site);

  // NumPy's names, and "bfloat16".
  const Borrowed& expect_type(std::initializer_list<std::string_view> types) const;
  const Borrowed& expect_shape(const std::vector<Index>& shape) const;

  const std::string& name() const { return name_; }
  const std::string& type() const { return type_; }
  const std::vector<Index>& shape() const { return shape_; }
  Index size() const { return static_cast<Index>(array_.size()); }
  Index bytes() const { return static_cast<Index>(array_.nbytes()); }
  bool is_on_host() const { return array_.device_type() != nb::device::cuda::value; }

  // Only an array that Python has made for a result may be written.
  template <class T>
  T* data() const {
    return static_cast<T*>(const_cast<void*>(array_.data()));
  }

  // Of float32, or on a GPU of bfloat16, with the last dim as columns. Its rows need not be aligned.
  Tensor matrix() const;

  // Within `run_alone`. It waits for the device.
  template <class T>
  std::vector<T> to_host(Device& device) const {
    return download(device, data<T>(), bytes() / Index{sizeof(T)});
  }

 private:
  std::string name_;
  nb::ndarray<nb::ro> array_;
  std::string type_;
  std::vector<Index> shape_;
};

// A NumPy array that owns the values.
template <class T>
nb::object to_numpy(std::vector<T> values, std::initializer_list<std::size_t> shape) {
  auto held = std::make_unique<std::vector<T>>(std::move(values));
  T* data = held->data();
  const nb::capsule owner(held.release(),
                          [](void* list) noexcept { delete static_cast<std::vector<T>*>(list); });
  return nb::ndarray<nb::numpy, T>(data, shape, owner).cast();
}

}  // namespace shoal::python
