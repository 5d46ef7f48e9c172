#include <algorithm>
#include <map>
#include <memory>

#include <wick/apps/tool/targets/mask_coding.h>
#include <wick/apps/tool/targets/mask_pairs.h>
#include <wick/apps/tool/targets/mask_targets.h>
#include <wick/data/checksum.h>
#include <wick/data/images/resize.h>
#include <wick/data/workers.h>
#include <wick/kernels/runtime/check.h>
#include <wick/kernels/runtime/listing.h>

namespace wick::tool {
namespace {

struct InspectedMask {
  std::string picture, path;
  MaskCensus census;
  uint32_t checksum = 0;
  std::string error;
};

void inspect_mask(InspectedMask& mask, const data::Framing& framing) {
  try {
    const MaskFile file(mask.path, framing.upright);
    const data::Image picture = data::read_image_for(framing, mask.picture);
    const bool is_turned =
        framing.upright && file.width() == picture.height && file.height() == picture.width;
    check(file.width() == picture.width && file.height() == picture.height, "{} is {}x{}, but {} is {}x{}{}",
          mask.path, file.width(), file.height(), mask.picture, picture.width, picture.height,
          is_turned
              ? " when it is upright; if the masks fit the photographs as they are stored, add --ignore-exif"
              : "");
    mask.census = MaskCensus(file, mask.path);
    file.for_each_run([&](Shade shade, int64_t length) {
      const int64_t run[] = {shade.colour, shade.index, length};
      mask.checksum = data::checksum({reinterpret_cast<const char*>(run), sizeof(run)}, mask.checksum);
    });
  } catch (const Error& error) {
    mask.error = error.what();
  }
}

Tensor read_mask(const std::string& path, bool upright, const MaskReading& reading) {
  const MaskFile file(path, upright);
  Tensor mask = Tensor::empty({file.height(), file.width()}, {.dtype = DType::uint8});
  file.for_each_run([&, next = mask.data<uint8_t>()](Shade shade, int64_t length) mutable {
    const std::optional<uint8_t> label = reading.label_of(shade);
    check(label.has_value(), "{} has changed, and has a new class", path);
    next = std::fill_n(next, length, *label);
  });
  return mask;
}

std::string describe_masks(const MaskCensus& census, const MaskReading& reading, const data::Names& classes) {
  std::map<int, int64_t> pixels;
  int64_t total = 0;
  for (const auto& [shade, use] : census.shades) {
    pixels[reading.label_of(shade).value_or(kIgnoredPixel)] += use.pixels;
    total += use.pixels;
  }
  const auto percent = [&](int label) {
    return 100 * static_cast<double>(pixels[label]) / static_cast<double>(total);
  };
  data::Names shares;
  for (const std::string& name : classes)
    shares.push_back(fmt::format("{} ({:.3g}%)", name, percent(static_cast<int>(shares.size()))));
  std::string text =
      fmt::format("Found {} classes in the masks: {}", classes.size(), a_few_of(shares, ", ", 12));
  if (pixels[kIgnoredPixel] > 0) {
    text += fmt::format(". The value {} ({:.3g}%) is ignored; --ignore-value none makes it a class",
                        value_name(reading.coding.ignored.at(0)), percent(kIgnoredPixel));
  }
  return reading.is_blurred ? text + ". Their edges are blurred, so values from 128 up count as 255" : text;
}

}  // namespace

Targets mask_targets(const trainer::Settings& settings, trainer::ModelCard& card,
                     const std::function<void(const std::string&)>& warn) {
  MaskPairs pairs(settings.data, settings.labels);
  std::vector<InspectedMask> masks;
  masks.reserve(pairs.masks.size());
  for (const auto& [picture, path] : pairs.masks) masks.push_back({picture, path});
  data::for_each_index(std::ssize(masks), static_cast<int>(settings.workers),
                       [&](int64_t index) { inspect_mask(masks[index], card.framing); });
  MaskCensus census;
  data::Names errors;
  for (const InspectedMask& mask : masks) {
    mask.error.empty() ? census.add(mask.census) : errors.push_back(mask.error);
    if (!mask.error.empty()) pairs.masks.erase(mask.picture);
  }
  check(errors.empty() || (settings.skip_bad && !pairs.masks.empty()),
        "{}. To leave such pairs out, add --skip-bad", a_few_of(errors, "; ", 2));
  for (const std::string& error : errors) warn("skipped: " + error);

  const MaskReading reading(census, coding_of(card), settings.ignore_value);
  if (reading.coding.values != coding_of(card).values) {
    card.classes.clear();
    for (const uint32_t value : reading.coding.values) card.classes.push_back(value_name(value));
  }
  card.masks = reading.coding;

  const auto files = std::make_shared<std::map<std::string, InspectedMask>>();
  data::Names unlabelled;
  for (const InspectedMask& mask : masks) {
    if (!mask.error.empty()) continue;
    const auto is_ignored = [&](const auto& entry) { return reading.label_of(entry.first) == kIgnoredPixel; };
    if (std::ranges::all_of(mask.census.shades, is_ignored)) {
      unlabelled.push_back(mask.path);
      pairs.masks.erase(mask.picture);
    }
    (*files)[mask.picture] = {.path = mask.path, .checksum = mask.checksum};
  }
  data::FolderSurvey survey = pairs.survey();
  if (!unlabelled.empty())
    survey.notes.push_back(fmt::format("Passed over {} whose pixels are all ignored: {}",
                                       counted(unlabelled.size(), "mask"), a_few_of(unlabelled, ", ", 3)));
  return {std::move(survey),
          [files, reading, upright = card.framing.upright](const std::string& picture) {
            return read_mask(files->at(picture).path, upright, reading);
          },
          [files](const std::string& picture, uint32_t before) {
            return data::checksum(std::to_string(files->at(picture).checksum), before);
          },
          describe_masks(census, reading, card.classes)};
}

Tensor framed_mask(const Tensor& mask, const data::Framing& framing) {
  const data::Resizing resizing =
      data::resizing_of(static_cast<int>(mask.size(0)), static_cast<int>(mask.size(1)), framing);
  const auto nearest = [](const data::Stretch& axis) {
    const std::vector<int> places = axis.nearest();
    return Tensor::from({places.begin(), places.end()}, {axis.kept}, {.dtype = DType::int64});
  };
  return mask.index_select(0, nearest(resizing.rows)).index_select(1, nearest(resizing.columns));
}

}  // namespace wick::tool
