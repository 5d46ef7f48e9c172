#include <wick/core/graph/unfinished.h>
#include <wick/core/tensor_impl.h>

namespace wick {

const Tensor& leave_unfinished(const Tensor& planned, Unfinished work) {
  if (!work.store) {
    work.store = [source = work.source](const Tensor& images) {
      kernels::StoredSink sink(images.dtype(), images.data(), images.size(1));
      kernels::transfer(*source(), images.numel() / images.size(1), sink);
    };
  }
  // Whoever asks for the values may hold any view of them.
  work.store = [store = std::move(work.store), shape = planned.shape(),
                strides = planned.strides()](const Tensor& view) {
    store(restrided(view, shape, strides, -TensorImpl::shared(view)->offset));
  };
  storage_of(planned).unfinished = std::make_shared<Unfinished>(std::move(work));
  return planned;  // NOLINT(bugprone-return-const-ref-from-parameter): callers copy it at once.
}

const Unfinished& work_left_in(const Tensor& tensor) {
  static const auto* const none = new Unfinished;
  const auto& work = storage_of(tensor).unfinished;
  return work ? *work : *none;
}

std::shared_ptr<const Unfinished> take_over_work(const Tensor& tensor) {
  allocate(tensor);
  return std::move(storage_of(tensor).unfinished);
}

std::unique_ptr<kernels::PixelSource> pixels_of(const Tensor& images) {
  if (const auto& source = work_left_in(images).source) return source();
  return std::make_unique<kernels::StoredSource>(images.dtype(), images.data(), images.size(1));
}

}  // namespace wick
