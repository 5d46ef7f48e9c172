#include <fmt/core.h>

#include <chrono>
#include <map>
#include <mutex>

#include <wick/apps/tool/data/inspection.h>
#include <wick/apps/trainer/support/terminal.h>
#include <wick/data/checksum.h>
#include <wick/data/images/resize.h>
#include <wick/data/workers.h>

namespace wick::tool {
namespace {

/// A line that is redrawn on a terminal, and repeated now and then in a log.
class Tally {
 public:
  explicit Tally(size_t total) : total_(total) {}

  void count_one() {
    const std::lock_guard lock(mutex_);
    const auto now = std::chrono::steady_clock::now();
    if (++done_ < total_ && now - shown_ < std::chrono::milliseconds(on_terminal_ ? 100 : 5000)) return;
    shown_ = now;
    const char* end = on_terminal_ && done_ < total_ ? "\r" : "\n";
    std::fputs(fmt::format("Read {} of {} pictures{}", done_, total_, end).c_str(), stderr);
  }

 private:
  const bool on_terminal_ = trainer::writes_to_terminal(stderr);
  size_t total_, done_ = 0;
  std::chrono::steady_clock::time_point shown_ = std::chrono::steady_clock::now();
  std::mutex mutex_;
};

void inspect(Inspection::Picture& picture, const data::Framing& framing) {
  try {
    data::Image image = data::read_image_for(framing, picture.path);
    picture.channels = image.channels;
    image = data::with_channels(std::move(image), 3);
    picture.height = image.height;
    picture.width = image.width;
    const std::string_view bytes(reinterpret_cast<const char*>(image.pixels.data()), image.pixels.size());
    picture.fingerprint = {std::hash<std::string_view>()(bytes), data::checksum(bytes, image.width)};
  } catch (const Error& error) {
    picture.error = error.what();
  }
}

}  // namespace

Inspection::Inspection(data::FolderSplitter& splitter, data::FolderOptions& options)
    : classes(splitter.survey().train.classes()), counts(classes.size()) {
  // These come first, while the splitter still keeps the copies of training pictures among them.
  std::vector<data::FolderSamples> held_out = {splitter.held_out(data::Role::test, INT64_MAX)};
  if (splitter.survey().validation) held_out.push_back(splitter.held_out(data::Role::validation, INT64_MAX));
  std::vector<Picture> all;
  const auto add = [&](const data::FolderSamples& files, data::Split split) {
    for (const auto& sample : files.samples) all.push_back({sample.path, split, sample.label});
  };
  add(splitter.training(INT64_MAX), data::Split::train);
  for (const Picture& picture : all) counts[picture.label][0] += 1;
  for (const auto& sample : held_out[0].samples) counts[sample.label][1] += 1;
  for (const data::FolderSamples& files : held_out) add(files, data::Split::test);
  options.framing.sample_bits = splitter.sample_bits();
  Tally tally(all.size());
  data::for_each_index(std::ssize(all), options.decoding.workers, [&](int64_t index) {
    inspect(all[index], options.framing);
    tally.count_one();
  });

  std::map<std::pair<size_t, uint32_t>, const Picture*> firsts;
  for (const Picture& picture : all) {
    (picture.error.empty() ? readable : unreadable).push_back(picture);
    if (!picture.error.empty()) continue;
    const Picture& first = *firsts.emplace(picture.fingerprint, &picture).first->second;
    if (first.split != picture.split) in_both_splits.emplace_back(first.path, picture.path);
    if (first.label != picture.label) with_two_classes.emplace_back(first.path, picture.path);
  }
}

}  // namespace wick::tool
