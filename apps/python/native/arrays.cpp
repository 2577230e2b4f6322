#include "arrays.h"

#include <fmt/ranges.h>

#include <algorithm>

namespace shoal::python {
namespace {

[[noreturn]] void refuse_type(const std::string& message) {
  throw nb::type_error(message.c_str());
}

std::string name_of(nb::dlpack::dtype type) {
  using Code = nb::dlpack::dtype_code;
  static const std::map<Code, const char*> kKinds{{Code::Int, "int"},
                                                  {Code::UInt, "uint"},
                                                  {Code::Float, "float"},
                                                  {Code::Bfloat, "bfloat"},
                                                  {Code::Complex, "complex"}};
  const auto code = static_cast<Code>(type.code);
  if (code == Code::Bool) {
    return "bool";
  }
  return kKinds.contains(code) && type.lanes == 1 ? fmt::format("{}{}", kKinds.at(code), type.bits)
                                                  : "a type that Shoal does not know";
}

std::string describe(const std::vector<Index>& shape) {
  std::vector<std::string> extents;
  extents.reserve(shape.size());
  for (const Index extent : shape) {
    extents.push_back(extent == Borrowed::kAny ? "any" : std::to_string(extent));
  }
  return fmt::format("[{}]", fmt::join(extents, ", "));
}

bool is_contiguous(const nb::ndarray<nb::ro>& array) {
  std::int64_t stride = 1;
  for (std::size_t dim = array.ndim(); dim-- > 0;) {
    if (array.shape(dim) > 1 && array.stride(dim) != stride) {
      return false;
    }
    stride *= static_cast<std::int64_t>(array.shape(dim));
  }
  return reinterpret_cast<std::uintptr_t>(array.data()) % std::max<std::size_t>(array.itemsize(), 1) == 0;
}

int gpu_in(int device_type, int device_id, std::string_view name) {
  if (device_type == nb::device::cuda::value) {
    return device_id;
  }
  require(device_type == nb::device::cpu::value || device_type == nb::device::cuda_host::value,
          "{}: expected an array on the CPU or on a CUDA device, found one of DLPack's device type {}", name,
          device_type);
  return CurrentGpu::kNone;
}

}  // namespace

int gpu_of(nb::handle array, std::string_view name) {
  if (!nb::hasattr(array, "__dlpack_device__")) {
    refuse_type(fmt::format("{}: expected an array, found {}", name, nb::inst_name(array).c_str()));
  }
  const nb::object place = array.attr("__dlpack_device__")();
  return gpu_in(nb::cast<int>(nb::int_(place[0])), nb::cast<int>(nb::int_(place[1])), name);
}

Borrowed::Borrowed(nb::handle array, std::string name, const Site& site, Reach reach)
    : name_(std::move(name)) {
  const auto require_place = [&](int gpu) {
    const bool is_on_gpu = gpu != CurrentGpu::kNone;
    require(gpu == site.gpu() || (!is_on_gpu && reach == Reach::site_or_host),
            "{}: expected an array on {}, found one on {}", name_, site.name(),
            is_on_gpu ? fmt::format("cuda:{}", gpu) : "cpu");
  };
  nb::object lent = nb::borrow(array);
  if (!PyCapsule_CheckExact(array.ptr())) {
    const int gpu = gpu_of(array, name_);
    require_place(gpu);
    if (gpu != CurrentGpu::kNone) {
      lent = array.attr("__dlpack__")(nb::arg("stream") = site.stream());
    }
  }
  if (!nb::try_cast(lent, array_, false)) {
    refuse_type(fmt::format("{}: expected an array of numbers that DLPack can lend", name_));
  }
  require_place(gpu_in(array_.device_type(), array_.device_id(), name_));
  type_ = name_of(array_.dtype());
  shape_.assign(array_.shape_ptr(), array_.shape_ptr() + array_.ndim());
  require(size() == 0 || is_contiguous(array_), "{}: expected a contiguous and aligned array", name_);
}

const Borrowed& Borrowed::expect_type(std::initializer_list<std::string_view> types) const {
  if (std::ranges::find(types, type_) == types.end()) {
    refuse_type(fmt::format("{}: expected {}, found {}", name_, fmt::join(types, " or "), type_));
  }
  return *this;
}

const Borrowed& Borrowed::expect_shape(const std::vector<Index>& shape) const {
  const auto fits = [](Index wanted, Index extent) {
    return wanted == kAny || wanted == extent;
  };
  require(std::ranges::equal(shape, shape_, fits), "{}: expected the shape {}, found {}", name_,
          describe(shape), describe(shape_));
  return *this;
}

Tensor Borrowed::matrix() const {
  is_on_host() ? expect_type({"float32"}) : expect_type({"float32", "bfloat16"});
  const Index cols = shape_.empty() ? 1 : shape_.back();
  Index rows = 1;
  for (std::size_t dim = 0; dim + 1 < shape_.size(); ++dim) {
    rows *= shape_[dim];
  }
  return {data<void>(), rows, cols, cols, type_ == "float32" ? DType::f32 : DType::bf16};
}

}  // namespace shoal::python
