#include <algorithm>

#include <wick/data/formats/idx.h>
#include <wick/data/formats/npy.h>
#include <wick/data/formats/published.h>
#include <wick/kernels/runtime/check.h>

namespace wick::data {
namespace {

constexpr int64_t kUnsignedBytes = 0x08;
constexpr int64_t kNpyMagic = 0x934e554d;

int64_t read_big_endian(InputFile& file) {
  uint8_t bytes[4];
  file.read(bytes, sizeof(bytes));
  int64_t value = 0;
  for (const uint8_t byte : bytes) value = value << 8 | byte;
  return value;
}

Shape read_npy_shape(InputFile& file) {
  const NpyHeader header = read_npy_header(file);
  check(header.type.ends_with("u1") && !header.is_in_fortran_order,
        "{} isn't an array of uint8 in C's order, as in Keras's mnist.npz", file.path());
  return header.shape;
}

}  // namespace

IdxFile::IdxFile(InputFile file, int dimensions) : file_(std::move(file)) {
  const std::string& path = file_.path();
  file_.unpack_if_gzipped();
  const int64_t magic = file_.size() < 4 ? 0 : read_big_endian(file_);
  if (magic == kNpyMagic) {
    shape_ = read_npy_shape(file_);
  } else if (magic >> 8 != kUnsignedBytes) {
    file_.reject("an IDX file of bytes", "it doesn't start as one");
  }
  const int64_t rank = magic == kNpyMagic ? std::ssize(shape_) : magic & 0xff;
  check(rank == dimensions, "{} holds an array of rank {}, but one of rank {} belongs there", path, rank,
        dimensions);

  while (std::ssize(shape_) < rank) shape_.push_back(read_big_endian(file_));
  int64_t elements = 1;
  for (const int64_t size : shape_) {
    check(size > 0 && elements <= INT64_MAX / size, "{} has the impossible sizes {}", path, shape_);
    elements *= size;
  }
  check(elements <= kMaxSetBytes, "{} has the sizes {}, which are past the limit of {} bytes", path, shape_,
        kMaxSetBytes);
  file_.check_remaining(elements);
}

Tensor IdxFile::read(int64_t limit) {
  Shape shape = shape_;
  shape[0] = std::min(shape[0], limit);
  Tensor items = Tensor::empty(shape, {.dtype = DType::uint8});
  file_.read(items.data(), items.numel());
  if (shape == shape_) file_.check_end();
  return items;
}

}  // namespace wick::data
