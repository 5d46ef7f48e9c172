#pragma once

#include <cstdint>

#include <wick/kernels/loops/divisor.h>
#include <wick/kernels/runtime/host_device.h>

namespace wick::kernels::attention {

struct Place {
  int64_t sample, head, row, column;
};

/// Numbers the elements of a dense tensor [batch, heads, rows, columns]. A kernel that gives a warp to each
/// row counts the lanes as its columns.
class Places {
 public:
  Places(int64_t batch, int64_t heads, int64_t rows, int64_t columns)
      : count_(batch * heads * rows * columns), heads_(heads), rows_(rows), columns_(columns) {}

  WICK_HOST_DEVICE int64_t count() const { return count_; }

  WICK_HOST_DEVICE Place operator[](int64_t index) const {
    const int64_t row = index / columns_;
    const int64_t matrix = row / rows_;
    return {matrix / heads_, matrix % heads_, row % rows_, index % columns_};
  }

 private:
  int64_t count_;
  Divisor<int64_t> heads_, rows_, columns_;
};

}  // namespace wick::kernels::attention
