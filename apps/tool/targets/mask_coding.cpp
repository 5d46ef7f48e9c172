#include <algorithm>
#include <charconv>
#include <set>
#include <span>

#include <wick/apps/tool/targets/mask_coding.h>
#include <wick/apps/tool/targets/targets.h>
#include <wick/data/images/image_file.h>
#include <wick/data/images/resize.h>
#include <wick/kernels/runtime/check.h>

namespace wick::tool {
namespace {

constexpr uint32_t grey(uint32_t number) { return number * 0x010101; }
constexpr uint32_t kWhite = grey(255);
bool is_grey(uint32_t colour) { return colour == grey(colour & 255); }

/// Nothing for "none".
std::vector<uint32_t> ignored_by_flag(const std::string& word) {
  if (word == "none") return {};
  const bool is_colour = word.starts_with('#') && word.size() == 7;
  uint32_t value = 0;
  const char* end = word.data() + word.size();
  const auto [stop, error] =
      std::from_chars(word.data() + (is_colour ? 1 : 0), end, value, is_colour ? 16 : 10);
  check(stop == end && error == std::errc() && (is_colour || value <= 255),
        "--ignore-value takes a number up to 255, #RRGGBB or none, but got '{}'", word);
  return {is_colour ? value : grey(value)};
}

/// Resizing and JPEG leave several greys just below white, where no set has classes.
bool has_blurred_edges(const MaskCensus& census) {
  std::set<uint32_t> near_white;
  int64_t pixels = 0, in_between = 0, bright = 0;
  for (const auto& [shade, use] : census.shades) {
    if (!is_grey(shade.colour)) {
      check(census.jpeg.empty(), "{} is a JPEG, which changes a mask's colours; save it as a PNG",
            census.jpeg);
      return false;
    }
    const uint32_t value = shade.colour & 255;
    if (value >= 224 && value < 255) near_white.insert(value);
    pixels += use.pixels;
    (value >= 224 ? bright : in_between) += value >= 32 ? use.pixels : 0;
  }
  if (near_white.size() < 3 && census.jpeg.empty()) return false;
  check(in_between < bright && 4 * in_between < pixels,
        "masks such as {} have blurred greys, but aren't black and white; save them as PNG, and resize them "
        "only by the nearest pixel",
        census.jpeg.empty() ? census.shades.rbegin()->second.file : census.jpeg);
  return true;
}

/// A palette's indices are the classes, unless programs that shrink PNGs have made the palettes: those are
/// grey, or differ from file to file.
bool goes_by_indices(const MaskCensus& census) {
  std::set<int> indices;
  std::set<uint32_t> colours;
  for (const auto& [shade, use] : census.shades) {
    if (shade.index < 0 && !is_grey(shade.colour)) return false;
    if (shade.index >= 0 && !indices.insert(shade.index).second) return false;
    if (shade.index >= 0) colours.insert(shade.colour);
  }
  return colours.size() < indices.size() || !std::ranges::all_of(colours, is_grey);
}

uint32_t value_of(Shade shade, bool by_indices) {
  return by_indices && shade.index >= 0 ? grey(shade.index) : shade.colour;
}

/// 255 is no class beside classes that count up, but it is one in 0 and 255, or in 0, 128 and 255.
bool ignores_white(const std::set<uint32_t>& values, const MaskCensus& census, bool by_indices) {
  if (!values.contains(kWhite) || !std::ranges::all_of(values, is_grey) || values == std::set{0U, kWhite})
    return false;
  check(by_indices || values != std::set{0U, grey(1), kWhite} || census.has_one_with_255,
        "some masks have 0 and 1, and others, such as {}, have 0 and 255; save them all alike, or add "
        "--ignore-value 255 or none",
        census.shades.rbegin()->second.file);
  const auto counts_up = [&](uint32_t value) { return value == grey(1) || values.contains(value + grey(1)); };
  return std::ranges::any_of(values, counts_up) ||
         std::ranges::count_if(values, [](uint32_t value) { return value >= grey(64); }) == 1;
}

trainer::MaskCoding new_coding(const MaskCensus& census, bool is_blurred, const std::string& ignore_value) {
  const bool by_indices = !is_blurred && goes_by_indices(census);
  std::map<uint32_t, uint32_t> colours;  // By their values.
  for (const auto& [shade, use] : census.shades) {
    const auto entry = colours.emplace(value_of(shade, by_indices), shade.colour).first;
    if (shade.index >= 0) entry->second = shade.colour;
  }
  if (is_blurred) colours = {{0, 0}, {kWhite, kWhite}};
  std::set<uint32_t> values;
  for (const auto& [value, colour] : colours) values.insert(value);
  trainer::MaskCoding coding;
  if (!ignore_value.empty()) coding.ignored = ignored_by_flag(ignore_value);
  if (ignore_value.empty() && ignores_white(values, census, by_indices)) coding.ignored = {kWhite};
  for (const auto& [value, colour] : colours) {
    if (std::ranges::count(coding.ignored, value) > 0) continue;
    coding.values.push_back(value);
    if (by_indices) coding.palette.push_back(colour);
  }
  check(coding.values.size() <= kIgnoredPixel,
        "the masks have {} colours, but there can be at most {} classes; resize masks only by the nearest "
        "pixel",
        coding.values.size(), kIgnoredPixel);
  check(coding.values.size() > 1, "the masks have only {} class, so there is nothing to tell apart",
        coding.values.size());
  return coding;
}

}  // namespace

MaskFile::MaskFile(const std::string& path, bool upright) {
  data::ImageFile file(path);
  is_jpeg_ = file.is_jpeg();
  palette_ = file.take_palette();
  // With 8 bits, a 16-bit file's samples stay as they are.
  image_ = file.decode({.upright = upright, .on_background = false, .sample_bits = 8});
  if (is_jpeg_ || !palette_.empty()) image_ = data::with_channels(std::move(image_), 1);
  if (!palette_.empty()) palette_.resize(256);
}

void MaskFile::for_each_run(const std::function<void(Shade shade, int64_t length)>& visit) const {
  const int64_t pixels = int64_t{image_.height} * image_.width;
  const auto colour_at = [&](int64_t at) {
    const uint8_t* bytes = &image_.pixels[at * image_.channels];
    return image_.channels == 1 ? grey(bytes[0])
                                : static_cast<uint32_t>(bytes[0] << 16 | bytes[1] << 8 | bytes[2]);
  };
  for (int64_t first = 0, end = 0; first < pixels; first = end) {
    const uint32_t colour = colour_at(first);
    while (end < pixels && colour_at(end) == colour) ++end;
    const int index = static_cast<int>(colour & 255);
    visit(palette_.empty() ? Shade{colour} : Shade{palette_[index], index}, end - first);
  }
}

MaskCensus::MaskCensus(const MaskFile& mask, const std::string& path) {
  mask.for_each_run([&](Shade shade, int64_t length) {
    Use& use = shades[shade];
    if (use.pixels == 0) use.file = path;
    use.pixels += length;
    check(shades.size() <= 256, "{} has more than 256 colours, so it is no mask of classes", path);
  });
  // A 16-bit file's higher values have all become white.
  const int highest = shades.contains({kWhite}) ? data::ImageFile(path).content().highest_wide_sample : 0;
  check(highest <= 255 || highest == UINT16_MAX, "{} has the value {}, but a mask's values end at 255", path,
        highest);
  if (mask.is_jpeg()) jpeg = path;
  has_one_with_255 = shades.contains({grey(1)}) && shades.contains({kWhite});
}

void MaskCensus::add(const MaskCensus& other) {
  for (const auto& [shade, use] : other.shades)
    shades.try_emplace(shade, Use{0, use.file}).first->second.pixels += use.pixels;
  if (jpeg.empty()) jpeg = other.jpeg;
  has_one_with_255 = has_one_with_255 || other.has_one_with_255;
}

MaskReading::MaskReading(const MaskCensus& census, const trainer::MaskCoding& known,
                         const std::string& ignore_value)
    : coding(known), is_blurred(has_blurred_edges(census)) {
  if (!ignore_value.empty()) coding.ignored = ignored_by_flag(ignore_value);
  // Masks that are only black and white have a white class, whatever the model's own masks ignored.
  std::set<std::optional<uint8_t>> labels;
  for (const auto& [shade, use] : census.shades) labels.insert(label_of(shade));
  const bool loses_white =
      ignore_value.empty() && labels == std::set<std::optional<uint8_t>>{0, kIgnoredPixel};
  if (labels.contains(std::nullopt) || loses_white || known.values.empty())
    coding = new_coding(census, is_blurred, ignore_value);
}

std::optional<uint8_t> MaskReading::label_of(Shade shade) const {
  if (is_blurred) shade = {(shade.colour & 255) < 128 ? 0 : kWhite};
  const bool by_indices = !coding.palette.empty();
  const auto place_in = [](const std::vector<uint32_t>& list, uint32_t value) -> std::optional<uint8_t> {
    const auto found = std::ranges::find(list, value);
    return found == list.end() ? std::nullopt : std::optional<uint8_t>(found - list.begin());
  };
  // Other masks than the model's own may have a palette where those had none, or the reverse.
  for (const uint32_t value : {value_of(shade, by_indices), value_of(shade, true)}) {
    if (place_in(coding.ignored, value)) return kIgnoredPixel;
    if (const auto label = place_in(coding.values, value)) return label;
  }
  return shade.index < 0 ? place_in(coding.palette, shade.colour) : std::nullopt;
}

std::string value_name(uint32_t value) {
  return is_grey(value) ? std::to_string(value & 255) : fmt::format("#{:06x}", value);
}

trainer::MaskCoding coding_of(const trainer::ModelCard& card) {
  trainer::MaskCoding coding = card.masks;
  while (coding.values.size() < card.classes.size()) coding.values.push_back(grey(coding.values.size()));
  return coding;
}

std::string encode_mask(const Tensor& mask, const trainer::MaskCoding& coding) {
  data::Image image{static_cast<int>(mask.size(0)), static_cast<int>(mask.size(1)),
                    std::ranges::all_of(coding.values, is_grey) ? 1 : 3};
  image.pixels.reserve(mask.numel() * image.channels);
  for (const uint8_t label : std::span(mask.data<uint8_t>(), mask.numel())) {
    for (int channel = image.channels; channel-- > 0;)
      image.pixels.push_back(coding.values[label] >> 8 * channel);
  }
  if (coding.palette.empty()) return data::encode_png(image);
  std::vector<uint32_t> palette(256);
  for (size_t label = 0; label < coding.values.size(); ++label)
    palette[coding.values[label] & 255] = coding.palette[label];
  return data::encode_palette_png(image, palette);
}

}  // namespace wick::tool
