#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <random>
#include <span>

#include <wick/data/sampler.h>
#include <wick/kernels/runtime/check.h>
#include <wick/kernels/runtime/host_device.h>

namespace wick::data {
namespace {

/// torch.randperm's shuffle.
std::vector<int64_t> permutation(int64_t count, std::mt19937* random) {
  std::vector<int64_t> indices(count);
  std::iota(indices.begin(), indices.end(), 0);
  for (size_t i = 0; random != nullptr && i + 1 < indices.size(); ++i)
    std::swap(indices[i], indices[i + (*random)() % (indices.size() - i)]);
  return indices;
}

/// The values of a selection's weights or lengths.
std::vector<double> values_per_sample(const char* noun, const Tensor& tensor) {
  std::vector<double> values = tensor.to_vector();
  for (size_t sample = 0; sample < values.size(); ++sample) {
    check(values[sample] >= 0 && std::isfinite(values[sample]), "sampler: sample {} has the {} {}", sample,
          noun, values[sample]);
  }
  return values;
}

std::vector<int64_t> weighted_order(const Selection& selection, int64_t count, std::mt19937& random) {
  std::vector<double> weights = values_per_sample("weight", selection.weights);
  const int64_t possible = std::ssize(weights) - std::ranges::count(weights, 0.0);
  check(possible >= (selection.replacement ? std::min<int64_t>(count, 1) : count),
        "sampler: cannot draw {} samples {} replacement, since {} have a weight above 0", count,
        selection.replacement ? "with" : "without", possible);
  const auto inside_unit = [&] {
    const uint64_t high = random() >> 12;
    return (static_cast<double>(high << 32 | random()) + 0.5) * 0x1p-52;
  };
  std::vector<int64_t> order;
  if (selection.replacement) {
    std::partial_sum(weights.begin(), weights.end(), weights.begin());
    while (std::ssize(order) < count)
      order.push_back(std::ranges::lower_bound(weights, inside_unit() * weights.back()) - weights.begin());
    return order;
  }
  // Each sample waits for an exponential time whose rate is its weight, and they are drawn as they arrive
  // (Efraimidis and Spirakis, 2006).
  for (double& weight : weights) weight = weight > 0 ? -std::log(inside_unit()) / weight : HUGE_VAL;
  order = permutation(std::ssize(weights), nullptr);
  std::ranges::stable_sort(order, {}, [&](int64_t index) { return weights[index]; });
  order.resize(count);
  return order;
}

/// Sorts pools of several whole batches by length, and then shuffles the batches. A pool is only a part of
/// the epoch, so that a sample meets others in each.
void group_by_length(std::span<int64_t> order, const Tensor& sample_lengths, int64_t batch,
                     std::mt19937* random) {
  const std::vector<double> lengths = values_per_sample("length", sample_lengths);
  const int64_t batches = std::ssize(order) / batch;
  const int64_t pool = std::clamp<int64_t>(batches / 4, 4, 50);
  std::vector<int64_t> sorted(order.begin(), order.end());
  for (int64_t first = 0; first < batches; first += pool) {
    std::ranges::stable_sort(
        std::span(sorted).subspan(first * batch, std::min(pool, batches - first) * batch), {},
        [&](int64_t index) { return lengths[index]; });
  }
  auto next = order.begin();
  for (const int64_t chosen : permutation(batches, random))
    next = std::copy_n(sorted.begin() + chosen * batch, batch, next);
}

}  // namespace

Tensor balancing_weights(const Tensor& labels) {
  check(labels.defined() && labels.dtype() == DType::int64 && labels.dim() == 1,
        "balancing_weights: the labels must be an int64 for each sample");
  std::vector<double> weights = labels.to_vector();
  std::map<double, double> counts;
  for (const double label : weights) counts[label] += 1;
  for (double& weight : weights) weight = 1 / counts[weight];
  return Tensor::from(weights, labels.shape());
}

Sampler::Sampler(int64_t dataset_size, const Sampling& sampling)
    : sampling_(sampling),
      dataset_size_(dataset_size),
      visits_(sampling.selection.samples > 0 ? sampling.selection.samples : dataset_size),
      length_(visits_) {
  check(dataset_size >= 0, "sampler: a data set cannot have {} samples", dataset_size);
  check(sampling.batch_size >= 1 && sampling.batch_size <= INT32_MAX,
        "sampler: the batch size is {}, but must be from 1 to {}", sampling.batch_size, INT32_MAX);
  check(sampling.rank >= 0 && sampling.rank < sampling.ranks, "sampler: there is no rank {} among {} ranks",
        sampling.rank, sampling.ranks);
  const auto& [weights, replacement, samples, lengths] = sampling.selection;
  for (const auto& [noun, values] : {std::pair("weights", weights), std::pair("lengths", lengths)}) {
    if (values.defined() && values.shape() != Shape{dataset_size})
      fail("sampler: the {} are {}, but the data set has {} samples", noun, values.shape(), dataset_size);
  }
  check(samples == 0 || (weights.defined() && samples > 0 && samples <= INT32_MAX),
        "sampler: cannot draw {} samples; that takes weights, and a number from 1 to {}", samples, INT32_MAX);
  if (sampling.pad) length_ = round_up(visits_, sampling.ranks);
  if (sampling.drop_last) length_ -= length_ % (sampling.batch_size * sampling.ranks);
}

std::vector<int64_t> Sampler::order(int64_t epoch) const {
  // PyTorch's generator takes the seed's low 32 bits.
  std::mt19937 random(static_cast<uint32_t>(sampling_.seed + (sampling_.reshuffle ? epoch : 0)));
  const Selection& selection = sampling_.selection;
  std::mt19937* shuffler = sampling_.shuffle || selection.weights.defined() ? &random : nullptr;
  std::vector<int64_t> indices = selection.weights.defined() ? weighted_order(selection, visits_, random)
                                                             : permutation(dataset_size_, shuffler);
  // The samples after the last whole batch stay as they were drawn, so drop_last doesn't drop the longest.
  if (selection.lengths.defined())
    group_by_length(indices, selection.lengths, sampling_.batch_size * sampling_.ranks, shuffler);
  return indices;
}

int64_t Sampler::batches(int64_t position) const {
  return ceil_div(std::max<int64_t>(length_ - position, 0), sampling_.batch_size * sampling_.ranks);
}

int64_t Sampler::global_samples(int64_t position, int64_t batches) const {
  check(batches >= 0, "sampler: cannot count the samples of {} batches", batches);
  if (batches >= this->batches(position)) return std::max<int64_t>(length_ - position, 0);
  return batches * sampling_.batch_size * sampling_.ranks;
}

int64_t Sampler::local_samples(int64_t position) const {
  return ceil_div(global_samples(position) - sampling_.rank, sampling_.ranks);
}

}  // namespace wick::data
