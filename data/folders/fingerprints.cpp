#include <charconv>

#include <wick/data/folders/fingerprints.h>
#include <wick/data/workers.h>
#include <wick/kernels/runtime/check.h>

namespace wick::data {
namespace {

constexpr size_t kFingerprintDigits = 12, kMostStoredFingerprints = 1'000'000;

}  // namespace

std::vector<PictureContent> contents_of(const Names& paths, int workers) {
  std::vector<PictureContent> contents(paths.size());
  for_each_index(std::ssize(paths), workers, [&](int64_t index) {
    try {
      contents[index] = ImageFile(paths[index]).content();
    } catch (const Error&) {
      contents[index] = {};
    }
  });
  return contents;
}

Fingerprints fingerprints_of(const Names& paths, int workers) {
  Fingerprints pictures;
  for (const PictureContent& content : contents_of(paths, workers)) pictures.insert(content.fingerprint);
  pictures.erase(0);
  return pictures;
}

std::string fingerprints_as_text(const Fingerprints& pictures) {
  std::string text;
  if (pictures.size() > kMostStoredFingerprints) return text;
  for (const uint64_t picture : pictures) text += fmt::format("{:0{}x}", picture, kFingerprintDigits);
  return text;
}

Fingerprints parse_fingerprints(std::string_view text) {
  Fingerprints pictures;
  for (; !text.empty(); text.remove_prefix(kFingerprintDigits)) {
    uint64_t picture = 0;
    const std::string digits(text.substr(0, kFingerprintDigits));
    const char* end = digits.data() + digits.size();
    check(digits.size() == kFingerprintDigits && std::from_chars(digits.data(), end, picture, 16).ptr == end,
          "the weights' list of trained pictures isn't groups of {} hex digits", kFingerprintDigits);
    pictures.insert(pictures.end(), picture);
  }
  return pictures;
}

}  // namespace wick::data
