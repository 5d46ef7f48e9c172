#include <utility>

#include <wick/core/autograd.h>
#include <wick/core/generator.h>
#include <wick/core/tensor_impl.h>
#include <wick/dist/bucketer.h>
#include <wick/dist/exchange.h>
#include <wick/kernels/runtime/check.h>
#include <wick/kernels/runtime/host_device.h>

namespace wick::dist {
namespace {

std::string describe(const Tensor& tensor) {
  return fmt::format("{} {} on {}", to_string(tensor.dtype()), to_string(tensor.shape()),
                     to_string(tensor.device()));
}

/// All that must be equal for the ranks' buckets to line up, causes ahead of their effects.
std::vector<Setting> describe(const NamedTensors& parameters, const NamedTensors& buffers,
                              const DataParallelOptions& options) {
  std::vector<Setting> model = {{"bucket_bytes", fmt::format("{}", options.bucket_bytes)},
                                {"find_unused_parameters", fmt::format("{}", options.find_unused_parameters)},
                                {"broadcast_buffers", fmt::format("{}", options.broadcast_buffers)},
                                {"bf16_gradients", fmt::format("{}", options.bf16_gradients)}};
  for (const auto& [name, tensor] : parameters) {
    model.push_back({name, (tensor.requires_grad() ? "" : "frozen ") + describe(tensor)});
  }
  for (const auto& [name, tensor] : buffers) model.push_back({name, describe(tensor)});
  std::map<const Arena*, size_t> numbers;
  for (const auto& [name, tensor] : parameters) {
    const auto [arena, offset] = Arena::place_of(tensor);
    const size_t number = numbers.try_emplace(arena.get(), numbers.size()).first->second;
    model.push_back({"the memory of " + name, fmt::format("at {} of buffer {} with strides {}", offset,
                                                          number, to_string(tensor.strides()))});
  }
  return model;
}

void broadcast_all(Communicator& communicator, const NamedTensors& tensors) {
  const NoGrad no_grad;
  for (const auto& [name, tensor] : tensors) {
    const Tensor dense = tensor.contiguous();  // Ranks may lay a buffer out differently.
    communicator.broadcast(dense, 0, name);
    if (!dense.is(tensor)) tensor.copy_(dense);
  }
}

/// Moves the buffers' memory into one tensor of bytes, which takes their place in the list. Their views
/// follow. A buffer that is only a part of its memory on some rank, or whose address a program has, stays as
/// it is.
NamedTensors packed(Communicator& communicator, const NamedTensors& buffers) {
  const auto count = std::ssize(buffers);
  if (count == 0) return {};
  const Device device = buffers[0].tensor.device();
  const Tensor stays = Tensor::empty({count}, {DType::uint8});
  for (int64_t i = 0; i < count; ++i) {
    const Tensor& buffer = buffers[i].tensor;
    const Storage& storage = *TensorImpl::of(buffer).storage;
    const bool can_move = storage.buffer.data() != nullptr && !storage.arena && !storage.exposed &&
                          storage.bytes == buffer.nbytes() && buffer.is_contiguous() &&
                          buffer.device() == device;
    address_of<uint8_t>(stays)[i] = can_move ? 0 : 1;
  }
  communicator.all_reduce(stays, Reduction::max, "which buffers can move");

  constexpr int64_t alignment = 256;
  const auto room_for = [&](int64_t i) {
    return address_of<uint8_t>(stays)[i] != 0
               ? 0
               : round_up(static_cast<int64_t>(buffers[i].tensor.nbytes()), alignment);
  };
  int64_t total = 0;
  for (int64_t i = 0; i < count; ++i) total += room_for(i);
  const Tensor bytes = Tensor::zeros({total}, {DType::uint8, device});
  NamedTensors list{{"the buffers", bytes}};
  auto* place = bytes.data<uint8_t>();
  for (int64_t i = 0; i < count; place += room_for(i++)) {
    const Tensor& buffer = buffers[i].tensor;
    if (room_for(i) == 0) {
      list.push_back(buffers[i]);
    } else {
      move_storage(buffer,
                   Tensor::wrap(place, buffer.shape(), buffer.options(), TensorImpl::of(bytes).storage)
                       .copy_(buffer.detach()));
    }
  }
  return list;
}

}  // namespace

DistributedDataParallel::DistributedDataParallel(const NamedTensors& parameters, NamedTensors buffers,
                                                 std::shared_ptr<Communicator> communicator,
                                                 const DataParallelOptions& options)
    : communicator_(std::move(communicator)), buffers_(std::move(buffers)) {
  check(communicator_ != nullptr, "DistributedDataParallel: the communicator is null");
  check(!parameters.empty(), "DistributedDataParallel: the model has no parameters");
  check(options.bucket_bytes >= 0, "DistributedDataParallel: bucket_bytes must be at least 0, but is {}",
        options.bucket_bytes);
  std::vector<Tensor> tensors;
  for (const NamedTensor& parameter : parameters) tensors.push_back(parameter.tensor);
  Arena::pack(tensors);

  generator().rank = communicator_->rank();
  generator().ranks = communicator_->size();
  if (communicator_->size() > 1) {
    require_same(*communicator_, describe(parameters, buffers_, options), "model");
    broadcast_all(*communicator_, parameters);
    broadcast_buffers();
    bucketer_ = std::make_unique<Bucketer>(parameters, *communicator_, options);
    if (!options.broadcast_buffers) return;
    buffers_ = packed(*communicator_, buffers_);
    bucketer_->after_averaging = [this] { broadcast_buffers(); };
  }
}

DistributedDataParallel::~DistributedDataParallel() = default;

void DistributedDataParallel::broadcast_buffers() {
  if (communicator_->size() > 1) broadcast_all(*communicator_, buffers_);
}

std::shared_ptr<Shards> DistributedDataParallel::divide(const std::vector<Tensor>& parameters) {
  return bucketer_ ? bucketer_->divide(parameters, communicator_) : nullptr;
}

int DistributedDataParallel::buckets() const { return bucketer_ ? bucketer_->buckets() : 0; }

DistributedDataParallel::NoSync::NoSync(Bucketer* bucketer, bool active)
    : bucketer_(active ? bucketer : nullptr) {
  if (bucketer_ != nullptr) bucketer_->pause();
}

DistributedDataParallel::NoSync::~NoSync() {
  if (bucketer_ != nullptr) bucketer_->resume();
}

}  // namespace wick::dist
