#pragma once

#include <bit>
#include <string>
#include <string_view>

#include <wick/core/tensor_impl.h>

namespace wick::data {

static_assert(std::endian::native == std::endian::little, "files hold little-endian elements");

/// A number as files hold it.
template <class Number>
std::string bytes_of(Number number) {
  return {reinterpret_cast<const char*>(&number), sizeof(number)};
}

/// The start of a tensor's checksum, which its elements' bytes continue.
uint32_t checksum_of_kind(DType dtype, const Shape& shape, uint32_t before);

/// A tensor's elements in logical order. They are copied only if they aren't on the host in that order.
class HostBytes {
 public:
  explicit HostBytes(const Tensor& tensor) : tensor_(tensor.detach().contiguous().to(Device::cpu)) {}

  std::string_view view() const { return {address_of<char>(tensor_), tensor_.nbytes()}; }

 private:
  Tensor tensor_;
};

}  // namespace wick::data
