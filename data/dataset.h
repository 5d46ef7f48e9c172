#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <random>
#include <string>
#include <vector>

#include <wick/core/tensor.h>

namespace wick::data {

struct Decoding;
struct LazyOptions;
struct LazySamples;
struct Originals;

/// Labelled images of one size, held as bytes or streamed from their originals, or else any tensors, from
/// tensor_dataset() or from lazy_dataset() in lazy_dataset.h. Copies share the memory.
/// For pictures of any size, or more than fit in memory, see framed_dataset() in images/framed.h.
class Dataset {
 public:
  /// Takes uint8 images [N, C, H, W] of one to four channels, and integer labels [N]. Channels-last images
  /// aren't copied. Without names, the classes are "0", "1", ... up to the largest label.
  Dataset(const Tensor& images, const Tensor& labels, std::vector<std::string> classes = {});

  int64_t size() const { return size_; }
  /// [N, C, H, W], whether the images are held or not. For a set of tensors, the first one's shape, which
  /// for a lazy set is by its first sample.
  Shape shape() const;
  /// Whether it is a set of images that are read from their originals in each epoch.
  bool streams() const { return !images_.defined() && tensors_.empty(); }
  /// Empty for a set of images. A set of tensors has no images(), and labels() only if it has classes.
  /// A lazy set holds only its first sample here, and has no labels().
  const NamedTensors& tensors() const { return tensors_; }
  /// uint8 [N, C, H, W], channels-last. Undefined if the set streams.
  const Tensor& images() const { return images_; }
  /// Null unless the set was made from originals.
  const std::shared_ptr<const Originals>& originals() const { return originals_; }
  /// Null unless the set is lazy.
  const std::shared_ptr<const LazySamples>& lazy() const { return lazy_; }
  /// int64 [N], on the images' device.
  const Tensor& labels() const { return labels_; }
  const std::vector<std::string>& classes() const { return classes_; }

  /// Covers every pixel and label, whatever files they came from. A streamed set's covers its originals'
  /// checksum in place of the pixels, and a lazy set's only its first sample and its options' checksum.
  uint32_t checksum() const;

  Dataset to(Device device) const;
  /// The first `count` samples, or all if there are fewer. Nothing is copied.
  Dataset first(int64_t count) const;

 private:
  friend Dataset framed_dataset(Originals originals, const Tensor& labels, std::vector<std::string> classes,
                                const Decoding& decoding);
  friend Dataset tensor_dataset(const NamedTensors& tensors, std::vector<std::string> classes);
  friend Dataset lazy_dataset(int64_t size, std::function<NamedTensors(int64_t, std::mt19937_64&)> read,
                              LazyOptions options);

  Dataset() = default;
  /// Without `images`, which are the framed originals, the set streams.
  Dataset(std::shared_ptr<const Originals> originals, const Tensor& images, const Tensor& labels,
          std::vector<std::string> classes);

  int64_t size_ = 0;
  std::shared_ptr<const Originals> originals_;
  std::shared_ptr<const LazySamples> lazy_;
  Tensor images_, labels_;
  NamedTensors tensors_;
  std::vector<std::string> classes_;
};

/// A set of any tensors, as PyTorch's TensorDataset. Each has a sample at every index of its first dimension,
/// and a batch has each under its name. Dense tensors aren't copied. If one is called "labels" and is a
/// vector of class numbers, the set has classes, as a set of images does.
Dataset tensor_dataset(const NamedTensors& tensors, std::vector<std::string> classes = {});

enum class Split : uint8_t { train, test };

/// The names that load_dataset() knows: mnist, fashion-mnist, cifar10 and cifar100.
std::vector<std::string> dataset_names();

/// A set's files aren't there, as opposed to being bad. The message says which to put where.
class MissingDataset : public Error {
 public:
  using Error::Error;
};

/// Reads the first `limit` samples of a published set. `path` is its folder, its archive, or a folder above
/// either.
Dataset load_dataset(const std::string& name, const std::string& path, Split split,
                     int64_t limit = INT64_MAX);

}  // namespace wick::data
