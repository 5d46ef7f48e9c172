// wick.Tensor, which crosses to and from other libraries by DLPack.
#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>

#include <algorithm>
#include <array>
#include <sstream>

#include <wick/apps/trainer/store/predictor.h>
#include <wick/core/shape.h>
#include <wick/core/tensor_impl.h>
#include <wick/kernels/runtime/check.h>
#include <wick/kernels/runtime/context.h>
#include <wick/python/src/bindings.h>

namespace wick::python {
namespace {

using namespace nb::literals;

constexpr std::array kDTypes{DType::float32, DType::float16, DType::bfloat16,
                             DType::int64,   DType::uint8,   DType::boolean};

nb::dlpack::dtype dlpack_type(DType dtype) {
  using Code = nb::dlpack::dtype_code;
  const auto with = [&](Code code) {
    return nb::dlpack::dtype{static_cast<uint8_t>(code), static_cast<uint8_t>(8 * size_of(dtype)), 1};
  };
  switch (dtype) {
    case DType::float32:
    case DType::float16: return with(Code::Float);
    case DType::bfloat16: return with(Code::Bfloat);
    case DType::int64: return with(Code::Int);
    case DType::uint8: return with(Code::UInt);
    case DType::boolean: return with(Code::Bool);
  }
  __builtin_unreachable();
}

/// DLPack's type and index of a device.
std::pair<int, int> dlpack_device(Device device) {
  if (device == Device::cpu) return {nb::device::cpu::value, 0};
  context().use_gpu();
  return {nb::device::cuda::value, context().gpu_index()};
}

/// Another library's array. As the deleter of a storage's owner it keeps that alive, and can be found again.
struct SharedArray {
  nb::ndarray<nb::ro> array;
  bool is_writable;

  void operator()(void* /*unused*/) const {}
};

/// A GPU's array is first made ready for wick's stream.
SharedArray shared_array(nb::handle array) {
  nb::object source = nb::borrow(array);
  if (nb::hasattr(array, "__dlpack_device__")) {
    const auto device = nb::cast<std::pair<int, int>>(array.attr("__dlpack_device__")());
    if (device.first == nb::device::cuda::value) {
      set_cuda_device(device.second);
      // DLPack's number for the legacy default stream is 1.
      const auto stream = std::max<uintptr_t>(reinterpret_cast<uintptr_t>(cuda_stream()), 1);
      source = array.attr("__dlpack__")("stream"_a = stream);
    }
  }
  if (nb::ndarray<> writable; nb::try_cast(source, writable, false))
    return {nb::ndarray<nb::ro>(writable), true};
  if (nb::ndarray<nb::ro> readable; nb::try_cast(source, readable, false)) return {readable, false};
  if (nb::hasattr(array, "__dlpack__")) array.attr("__dlpack__")();  // It raises the array's own reason.
  throw nb::type_error(fmt::format("expected an array, but got {}", nb::inst_name(array).c_str()).c_str());
}

/// A DLPack capsule. `stream` is the one on which its reader works, in DLPack's numbering.
nb::object capsule_of(const Tensor& given, std::optional<intptr_t> stream, nb::handle max_version,
                      nb::handle dl_device, std::optional<bool> copy) {
  Tensor tensor = given;
  void* address = nullptr;
  {
    const nb::gil_scoped_release released;
    if (copy == true) tensor = given.detach().clone();
    address = tensor.data();
    if (tensor.device() == Device::cuda && stream != -1) {
      // The reader's stream waits for wick's. The numbers 1 and 2 are also CUDA's handles of default streams.
      const CudaStreamGuard guard(
          reinterpret_cast<CUstream_st*>(stream.value_or(0)));  // NOLINT(*-int-to-ptr)
    }
  }
  // The storage is what is kept, since a handle may later show other memory.
  using Kept = std::shared_ptr<Storage>;
  const nb::capsule owner(new Kept(TensorImpl::of(tensor).storage),
                          [](void* kept) noexcept { delete static_cast<Kept*>(kept); });
  const std::vector<size_t> shape(tensor.shape().begin(), tensor.shape().end());
  const auto [device_type, index] = dlpack_device(tensor.device());
  const auto exported = [&]<class... Access>() {
    return nb::cast(nb::ndarray<nb::array_api, Access...>(address, shape.size(), shape.data(), owner,
                                                          tensor.strides().data(),
                                                          dlpack_type(tensor.dtype()), device_type, index),
                    nb::rv_policy::reference);
  };
  const auto* origin = std::get_deleter<SharedArray>(storage_of(tensor).owner);
  const bool is_writable = origin == nullptr || origin->is_writable;
  const nb::object array = is_writable ? exported.operator()<>() : exported.operator()<nb::ro>();
  return array.attr("__dlpack__")("max_version"_a = max_version, "dl_device"_a = dl_device);
}

nb::tuple tuple_of(const Shape& sizes) {
  nb::list list;
  for (const int64_t size : sizes) list.append(size);
  return nb::tuple(list);
}

}  // namespace

Tensor tensor_from(nb::handle array) {
  if (nb::isinstance<Tensor>(array)) return nb::cast<Tensor>(array);
  const SharedArray origin = shared_array(array);
  const nb::ndarray<nb::ro>& shared = origin.array;
  const auto* dtype = std::ranges::find(kDTypes, shared.dtype(), dlpack_type);
  if (dtype == kDTypes.end())
    throw nb::type_error(
        "a tensor holds float32, float16, bfloat16, int64, uint8 or bool; convert the array");
  const int place = shared.device_type();
  check(place == nb::device::cpu::value || place == nb::device::cuda_host::value ||
            place == nb::device::cuda::value,
        "the array is neither in the host's memory nor in a CUDA GPU's");

  const Shape shape(shared.shape_ptr(), shared.shape_ptr() + shared.ndim());
  const TensorOptions options{*dtype, place == nb::device::cuda::value ? Device::cuda : Device::cpu};
  check_shape(shape);
  if (count_elements(shape) == 0) return Tensor::empty(shape, options);

  // wick's strides are never negative, so such a dimension is viewed from its other end, and then flipped.
  Shape strides(shared.stride_ptr(), shared.stride_ptr() + shared.ndim());
  std::vector<int> reversed;
  int64_t lowest = 0, span = 1;
  for (int dim = 0; dim < std::ssize(shape); ++dim) {
    if (strides[dim] < 0 && shape[dim] > 1) {
      reversed.push_back(dim);
      lowest += (shape[dim] - 1) * strides[dim];
    }
    strides[dim] = std::abs(strides[dim]);
    span += (shape[dim] - 1) * strides[dim];
  }
  char* first = static_cast<char*>(const_cast<void*>(shared.data()));
  const Tensor memory = Tensor::wrap(first + lowest * static_cast<int64_t>(size_of(*dtype)), {span}, options,
                                     {nullptr, origin});
  Tensor tensor = restrided(memory, shape, strides);
  return reversed.empty() ? tensor : tensor.flip(reversed);
}

void bind_tensor(nb::module_& module) {
  nb::class_<Tensor>(module, "Tensor", "An array that shares its memory with other libraries' by DLPack.")
      .def(
          "__init__", [](Tensor* self, nb::handle array) { new (self) Tensor(tensor_from(array)); },
          "array"_a)
      .def("__dlpack__", capsule_of, nb::kw_only(), "stream"_a = nb::none(), "max_version"_a = nb::none(),
           "dl_device"_a = nb::none(), "copy"_a = nb::none())
      .def("__dlpack_device__", [](const Tensor& self) { return dlpack_device(self.device()); })
      .def_prop_ro("shape", [](const Tensor& self) { return tuple_of(self.shape()); })
      .def_prop_ro(
          "strides", [](const Tensor& self) { return tuple_of(self.strides()); }, "In elements.")
      .def_prop_ro("dtype", [](const Tensor& self) { return to_string(self.dtype()); })
      .def_prop_ro("device", [](const Tensor& self) { return to_string(self.device()); })
      .def(
          "to",
          [](const Tensor& self, const std::string& device) {
            Tensor moved = self.to(trainer::device_named(device));
            synchronize(moved.device());  // The source's owner may change it once this returns.
            return moved;
          },
          "device"_a, nb::call_guard<nb::gil_scoped_release>(), "A copy on that device, unless it is there.")
      .def(
          "__repr__", [](const Tensor& self) { return (std::ostringstream() << self).str(); },
          nb::call_guard<nb::gil_scoped_release>());
}

}  // namespace wick::python
