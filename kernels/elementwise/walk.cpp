#include <algorithm>
#include <numeric>

#include <wick/kernels/elementwise/walk.h>

namespace wick::kernels {

Walk Walk::over(const std::vector<int64_t>& shape, const std::vector<int64_t>& output,
                const std::vector<int64_t>& left, const std::vector<int64_t>& right) {
  std::vector<size_t> order(shape.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](size_t dim) { return output[dim]; });

  Walk walk{.count = 1, .dims = 0};
  for (const size_t dim : order) {
    walk.count *= shape[dim];
    if (shape[dim] == 1) continue;
    const Offsets stride{output[dim], left.empty() ? 0 : left[dim], right.empty() ? 0 : right[dim]};
    if (const int last = walk.dims - 1; last >= 0) {
      const Offsets end = Offsets{}.plus(walk.strides[last], walk.sizes[last]);
      if (end.output == stride.output && end.left == stride.left && end.right == stride.right) {
        walk.sizes[last] *= shape[dim];
        continue;
      }
    }
    walk.sizes[walk.dims] = shape[dim];
    walk.strides[walk.dims++] = stride;
  }
  return walk.count <= 1 ? dense(walk.count) : walk;
}

}  // namespace wick::kernels
