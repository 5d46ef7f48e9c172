#include <algorithm>
#include <exception>
#include <utility>

#include <wick/core/graph/modes.h>
#include <wick/core/random.h>
#include <wick/data/images/checks.h>
#include <wick/data/lazy_samples.h>
#include <wick/data/workers.h>
#include <wick/kernels/runtime/check.h>

namespace wick::data {
namespace {

/// Runs the program's code so that its result doesn't depend on which worker does. An error gets the subject,
/// such as "sample 7", in front.
template <class Work>
NamedTensors run_seeded(const kernels::Words& bits, const std::string& subject, const Work& work) {
  set_num_threads(1);  // The other workers have the other cores.
  thread_modes.records_gradients = false;
  manual_seed(uint64_t{bits.x} << 32 | bits.y);
  Random random(uint64_t{bits.z} << 32 | bits.w);
  try {
    NamedTensors result = work(random);
    synchronize(Device::cpu);  // An operation that has waited to be fused may fail too.
    return result;
  } catch (const std::exception& error) {
    std::throw_with_nested(Error(fmt::format("data set: {}: {}", subject, error.what())));
  } catch (...) {
    std::throw_with_nested(Error(fmt::format("data set: {}: an unknown exception was thrown", subject)));
  }
}

NamedTensors checked_tensors(NamedTensors tensors) {
  check(!tensors.empty(), "it has no tensors");
  for (auto& [name, tensor] : tensors) {
    check(tensor.defined() && tensor.device() == Device::cpu, "\"{}\" must be a tensor on the CPU", name);
    check(std::ranges::count(tensors, name, &NamedTensor::name) == 1, "two tensors are called \"{}\"", name);
    tensor = tensor.detach();
  }
  return tensors;
}

/// The sample's tensors in the order of the first sample's.
Sample matched(const Sample& sample, const Sample& first) {
  Sample ordered;
  for (const auto& [name, expected] : first) {
    const Tensor& tensor = tensor_named(sample, name);
    check(tensor.dtype() == expected.dtype() && tensor.dim() == expected.dim(),
          "\"{}\" is {} {}, but {} {} in sample 0", name, tensor.dtype(), tensor.shape(), expected.dtype(),
          expected.shape());
    ordered.push_back({name, tensor});
  }
  check(sample.size() == first.size(), "it has {} tensors, but sample 0 has {}", sample.size(), first.size());
  return ordered;
}

void check_lazy_options(const LazyOptions& options, const Sample& first) {
  check(options.padding.empty() || !options.collate,
        "lazy_dataset: give either padding or a collate function, which may call collate() to pad");
  std::vector<std::string> moved = options.boxes;
  moved.insert(moved.end(), options.points.begin(), options.points.end());
  for (const Mask& mask : options.masks) moved.push_back(mask.name);
  check(!options.image.empty() || (moved.empty() && !options.framing),
        "lazy_dataset: masks, boxes, points and a framing need an image; name it in the options");
  if (options.framing) check_framing(*options.framing);
  if (!options.image.empty()) moved.push_back(options.image);
  for (const std::string& name : moved) {
    tensor_named(first, name);
    check(std::ranges::count(moved, name) == 1, "lazy_dataset: the options would move \"{}\" twice", name);
  }
  for (const Padding& padding : options.padding) tensor_named(first, padding.name);
}

}  // namespace

Sample LazySamples::sample(const kernels::SampleDraws& draws, const LoaderOptions& loader) const {
  return run_seeded(
      draws.bits(kernels::Part::own), fmt::format("sample {}", draws.index), [&](Random& random) {
        Sample own = matched(checked_tensors(read(draws.index, random)), first);
        return options.image.empty() ? own : transformed(std::move(own), options, loader, draws);
      });
}

NamedTensors LazySamples::batch(const std::vector<Sample>& samples, const kernels::SampleDraws& draws) const {
  const std::string subject = fmt::format("the batch that begins with sample {}", draws.index);
  return run_seeded(draws.bits(kernels::Part::own, 1), subject, [&](Random& /*random*/) {
    NamedTensors tensors =
        checked_tensors(options.collate ? options.collate(samples) : collate(samples, options.padding));
    const auto& [name, rows] = tensors.front();
    check(rows.dim() > 0 && rows.size(0) == std::ssize(samples),
          "its first tensor, \"{}\", is {}, but must have a row for each of the {} samples", name,
          rows.shape(), samples.size());
    for (NamedTensor& each : tensors) each.tensor = each.tensor.contiguous(each.tensor.options().layout);
    return tensors;
  });
}

NamedTensors LazySamples::empty_batch(const Sample& sample, const kernels::SampleDraws& draws) const {
  // A collate function may put the samples along any dimension. The sizes for one and for two show which.
  NamedTensors tensors = batch({sample}, draws);
  const NamedTensors of_two = batch({sample, sample}, draws);
  for (auto& [name, tensor] : tensors) {
    Shape shape = tensor.shape();
    for (int dim = 0; dim < tensor.dim(); ++dim)
      shape[dim] = std::max<int64_t>(2 * shape[dim] - tensor_named(of_two, name).size(dim), 0);
    tensor = Tensor::zeros(shape, tensor.options());
  }
  synchronize(Device::cpu);
  return tensors;
}

Dataset lazy_dataset(int64_t size, ReadSample read, LazyOptions options) {
  check(size >= 1, "lazy_dataset: the size is {}, but must be at least 1", size);
  check(read != nullptr, "lazy_dataset: there is no function to read the samples");
  Sample first;
  Workers worker(1);
  worker.start(1, [&](int64_t index) {
    first = run_seeded({}, "sample 0", [&](Random& random) {
      // The function may go on to change the tensors that it gave.
      Sample sample = checked_tensors(read(index, random));
      for (NamedTensor& each : sample) each.tensor = each.tensor.clone();
      return sample;
    });
  });
  worker.wait();
  check_lazy_options(options, first);

  Dataset set;
  for (const auto& [name, tensor] : first) set.tensors_.push_back({name, tensor.unsqueeze(0)});
  set.size_ = size;
  set.classes_ = options.classes;
  set.lazy_ =
      std::make_shared<LazySamples>(LazySamples{std::move(read), std::move(options), std::move(first)});
  return set;
}

Dataset lazy_dataset(int64_t size, std::function<Sample(int64_t index)> read, LazyOptions options) {
  ReadSample ignoring_randomness;
  if (read) ignoring_randomness = [read = std::move(read)](int64_t index, Random&) { return read(index); };
  return lazy_dataset(size, std::move(ignoring_randomness), std::move(options));
}

}  // namespace wick::data
