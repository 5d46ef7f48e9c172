#include <algorithm>
#include <filesystem>

#include <wick/data/checksum.h>
#include <wick/data/folders/samples.h>
#include <wick/data/images/checks.h>
#include <wick/data/images/image_file.h>
#include <wick/data/workers.h>
#include <wick/kernels/runtime/check.h>

namespace wick::data {
namespace {

namespace fs = std::filesystem;

/// Decodes every file, since a set's size must be known before its first batch.
void skip_bad_files(std::vector<FolderSamples::Sample>& samples, const FolderOptions& options) {
  Names errors(samples.size());
  for_each_index(std::ssize(samples), options.decoding.workers, [&](int64_t index) {
    try {
      const ImageFile file(samples[index].path);
      options.framing.migration.decodes_jpegs_with_stb ? file.decode_with_stb_alone()
                                                       : file.decode(options.framing);
    } catch (const Error& error) {
      errors[index] = error.what();
      samples[index].path.clear();
    }
  });
  for (const std::string& error : errors) {
    if (!error.empty()) options.skip(error);
  }
  std::erase_if(samples, [](const FolderSamples::Sample& sample) { return sample.path.empty(); });
}

}  // namespace

Dataset dataset_of(FolderSamples files, const FolderOptions& options) {
  check_framing(options.framing);
  if (options.skip) skip_bad_files(files.samples, options);
  const Tensor labels = Tensor::empty({std::ssize(files.samples)}, {.dtype = DType::int64});
  std::ranges::transform(files.samples, labels.data<int64_t>(), &FolderSamples::Sample::label);
  Originals originals = {.framing = options.framing};
  const size_t root_length = (fs::path(files.root) / "").native().size();
  for (FolderSamples::Sample& sample : files.samples) {
    std::error_code left_to_the_reader;
    const auto bytes = fs::file_size(sample.path, left_to_the_reader);
    originals.checksum =
        checksum(fmt::format("{} {}\n", sample.path.substr(root_length), bytes), originals.checksum);
    originals.paths.push_back(std::move(sample.path));
  }
  const auto paths = std::make_shared<const Names>(originals.paths);
  originals.read = [paths, framing = options.framing](int64_t index) {
    return read_image_for(framing, (*paths)[index]);
  };
  originals.read_part = [paths, framing = options.framing](int64_t index, const ChooseBox& choose) {
    return ImageFile((*paths)[index]).decode_part(framing, choose);
  };
  return framed_dataset(std::move(originals), labels, std::move(files.classes), options.decoding);
}

}  // namespace wick::data
