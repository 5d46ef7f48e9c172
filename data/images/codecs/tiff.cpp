// libtiff can turn every usual kind of TIFF into RGBA. Where its arithmetic differs from Pillow's, it is
// asked for the stored samples instead.

#include <tiffio.h>

#include <algorithm>
#include <array>
#include <cstdarg>
#include <cstdio>
#include <cstring>
#include <memory>

#include <wick/data/images/checks.h>
#include <wick/data/images/codecs/codec.h>
#include <wick/data/images/orientation.h>
#include <wick/kernels/runtime/check.h>
#include <wick/kernels/runtime/lazy_library.h>

namespace wick::data {
namespace {

WICK_LAZY(kTiffLibrary, TIFFOpenOptionsAlloc);
WICK_LAZY(kTiffLibrary, TIFFOpenOptionsFree);
WICK_LAZY(kTiffLibrary, TIFFOpenOptionsSetErrorHandlerExtR);
WICK_LAZY(kTiffLibrary, TIFFOpenOptionsSetWarningHandlerExtR);
WICK_LAZY(kTiffLibrary, TIFFOpenOptionsSetMaxSingleMemAlloc);
WICK_LAZY(kTiffLibrary, TIFFOpenExt);
WICK_LAZY(kTiffLibrary, TIFFClose);
WICK_LAZY(kTiffLibrary, TIFFVGetFieldDefaulted);
WICK_LAZY(kTiffLibrary, TIFFVGetField);
WICK_LAZY(kTiffLibrary, TIFFVSetField);
WICK_LAZY(kTiffLibrary, TIFFRGBAImageBegin);
WICK_LAZY(kTiffLibrary, TIFFRGBAImageGet);
WICK_LAZY(kTiffLibrary, TIFFRGBAImageEnd);

/// Calls one of the functions above that take a list of arguments.
void with_field(int (*function)(TIFF*, uint32_t, va_list), TIFF* tiff, uint32_t tag, ...) {
  va_list arguments;
  va_start(arguments, tag);
  function(tiff, tag, arguments);
  va_end(arguments);
}

/// libtiff's state while it converts a page, with what copy_samples() needs besides.
struct RgbaConversion {
  TIFFRGBAImage state;
  SampleScale* scale;
};

/// Stands in for libtiff's own routines for grey and for 16-bit RGB. Those can't scale samples, and for grey
/// they skip too little of a tile that reaches beyond the picture's edge. `planes` point to the first pixel's
/// red, green, blue and alpha, or are null, and a plane's next pixel lies `step` samples further.
void copy_samples(TIFFRGBAImage* state, uint32_t* out, int64_t width, int64_t height, int64_t skipped_in,
                  int64_t skipped_out, const std::array<const uint8_t*, 4>& planes, int64_t step) {
  SampleScale& scale = *reinterpret_cast<RgbaConversion*>(state)->scale;
  const auto sample = [&](int plane, int64_t at) -> uint32_t {
    if (state->bitspersample == 8) return planes[plane][at];
    uint16_t wide = 0;
    std::memcpy(&wide, planes[plane] + 2 * at, 2);
    return plane < 3 ? scale(wide) : wide >> 8;
  };
  const uint32_t inversion = state->photometric == PHOTOMETRIC_MINISWHITE ? 255 : 0;
  for (int64_t row = 0; row < height; ++row) {
    for (int64_t x = 0; x < width; ++x) {
      uint32_t pixel = 0;
      for (int plane = 0; plane < 4; ++plane) {
        if (planes[plane] != nullptr)
          pixel |= sample(plane, (row * (width + skipped_in) + x) * step) << 8 * plane;
      }
      out[row * (width + skipped_out) + x] = pixel ^ inversion;
    }
  }
}

void copy_interleaved(TIFFRGBAImage* state, uint32_t* out, uint32_t /*x*/, uint32_t /*y*/, uint32_t width,
                      uint32_t height, int32_t skipped_in, int32_t skipped_out, unsigned char* in) {
  const int colours = state->photometric == PHOTOMETRIC_RGB ? 3 : 1;
  std::array<const uint8_t*, 4> planes{};
  for (int index = 0; index <= colours && index < state->samplesperpixel; ++index)
    planes[index < colours ? index : 3] = in + index * state->bitspersample / 8;
  copy_samples(state, out, width, height, skipped_in, skipped_out, planes, state->samplesperpixel);
}

void copy_planes(TIFFRGBAImage* state, uint32_t* out, uint32_t /*x*/, uint32_t /*y*/, uint32_t width,
                 uint32_t height, int32_t skipped_in, int32_t skipped_out, unsigned char* red,
                 unsigned char* green, unsigned char* blue, unsigned char* alpha) {
  copy_samples(state, out, width, height, skipped_in, skipped_out, {red, green, blue, alpha}, 1);
}

/// The first page of a file.
class TiffReader {
 public:
  explicit TiffReader(const EncodedImage& file) : file_(file) {
    const auto keep = [](TIFF*, void* text, const char*, const char* pattern, va_list arguments) {
      Message& message = *static_cast<Message*>(text);
      if (message[0] == 0) std::vsnprintf(message.data(), message.size(), pattern, arguments);
      return 1;
    };
    const std::unique_ptr<TIFFOpenOptions, void (*)(TIFFOpenOptions*)> options(TIFFOpenOptionsAlloc(),
                                                                               TIFFOpenOptionsFree);
    TIFFOpenOptionsSetErrorHandlerExtR(options.get(), keep, &error_);
    TIFFOpenOptionsSetWarningHandlerExtR(options.get(), keep, &warning_);
    // No strip or tile needs more than four samples of 16 bits for each pixel.
    TIFFOpenOptionsSetMaxSingleMemAlloc(
        options.get(), std::min(8 * kMaxImagePixels, (int64_t{64} << 20) + 4096 * std::ssize(file.bytes)));
    tiff_.reset(TIFFOpenExt(file.path.c_str(), "rm", options.get()));
    if (!tiff_) file.reject(error_.data());
  }
  TiffReader(const TiffReader&) = delete;
  TiffReader& operator=(const TiffReader&) = delete;

  Extent extent() const {
    return {field<uint32_t>(TIFFTAG_IMAGELENGTH), field<uint32_t>(TIFFTAG_IMAGEWIDTH)};
  }

  Image read(const Framing& framing, SampleScale& scale) {
    const uint16_t samples = field<uint16_t>(TIFFTAG_SAMPLESPERPIXEL);
    const uint16_t colours = field<uint16_t>(TIFFTAG_PHOTOMETRIC);
    uint16_t extras = 0;
    const uint16_t* kinds = nullptr;
    with_field(TIFFVGetFieldDefaulted, tiff_.get(), TIFFTAG_EXTRASAMPLES, &extras, &kinds);
    const bool is_cmyk = colours == PHOTOMETRIC_SEPARATED && samples == 4;
    const bool is_grey = colours == PHOTOMETRIC_MINISBLACK || colours == PHOTOMETRIC_MINISWHITE;
    const bool premultiplied = !is_cmyk && extras > 0 && kinds[0] == EXTRASAMPLE_ASSOCALPHA;
    const bool has_alpha = !is_cmyk && extras > 0 && kinds[0] != EXTRASAMPLE_UNSPECIFIED;
    if (!framing.migration.ignores_rare_tags) {
      check(!is_grey || samples == (has_alpha ? 2 : 1),
            "{} is a TIFF of {} bands that aren't marked as colours; save one band, or three as RGB",
            file_.path, samples);
      check(
          field<uint16_t>(TIFFTAG_SAMPLEFORMAT) != SAMPLEFORMAT_INT,
          "{} is a TIFF of signed samples, which have no agreed black and white; save it with unsigned ones",
          file_.path);
    }
    // It leaves the four samples alone if it takes them for RGB that is already multiplied by alpha.
    if (is_cmyk) with_field(TIFFVSetField, tiff_.get(), TIFFTAG_PHOTOMETRIC, PHOTOMETRIC_RGB);
    if (is_cmyk || extras > 0) {
      const std::vector<uint16_t> alphas(std::max<int>(extras, 1), EXTRASAMPLE_ASSOCALPHA);
      with_field(TIFFVSetField, tiff_.get(), TIFFTAG_EXTRASAMPLES, std::max<int>(extras, 1), alphas.data());
    }

    const auto [height, width] = extent();
    const std::unique_ptr<uint32_t, void (*)(void*)> rgba(
        static_cast<uint32_t*>(std::calloc(height * width, sizeof(uint32_t))), std::free);
    if (!rgba) throw std::bad_alloc();
    const bool is_wide_rgb = colours == PHOTOMETRIC_RGB && field<uint16_t>(TIFFTAG_BITSPERSAMPLE) == 16;
    read_rgba(rgba.get(), scale, !framing.migration.ignores_rare_tags && (is_grey || is_wide_rgb));
    const int shown = is_grey ? 1 : 3;
    Image image = {static_cast<int>(height), static_cast<int>(width), shown + (has_alpha ? 1 : 0)};
    image.pixels.reserve(height * width * image.channels);
    for (int64_t at = 0; at < height * width; ++at) {
      const auto sample = [&](int index) { return static_cast<int>(rgba.get()[at] >> 8 * index & 255); };
      for (int i = 0; i < shown; ++i) {
        const int value =
            premultiplied && sample(3) > 0 ? std::min(255 * sample(i) / sample(3), 255) : sample(i);
        image.pixels.push_back(is_cmyk ? colour_under(value, sample(3)) : value);
      }
      if (has_alpha) image.pixels.push_back(sample(3));
    }
    // Unlike EXIF's, this orientation is a part of the format, and Pillow applies it too.
    return turned(std::move(image), orientation(framing));
  }

 private:
  using Message = std::array<char, 1024>;  // The size that TIFFRGBAImageBegin() expects.

  template <class Number>
  Number field(uint32_t tag) const {
    Number value = 0;
    with_field(TIFFVGetFieldDefaulted, tiff_.get(), tag, &value);
    return value;
  }

  int orientation(const Framing& framing) const {
    uint16_t tagged = 0;
    with_field(TIFFVGetField, tiff_.get(), TIFFTAG_ORIENTATION, &tagged);
    if (tagged != 0 || framing.migration.ignores_rare_tags) return tagged;
    uint32_t size = 0;
    const char* xmp = nullptr;
    with_field(TIFFVGetField, tiff_.get(), TIFFTAG_XMLPACKET, &size, &xmp);
    return xmp_orientation({xmp, size});
  }

  /// In the order in which the rows are stored.
  void read_rgba(uint32_t* pixels, SampleScale& scale, bool copies_samples) {
    RgbaConversion conversion{.scale = &scale};
    TIFFRGBAImage& state = conversion.state;
    error_ = {};
    if (TIFFRGBAImageBegin(&state, tiff_.get(), 1, error_.data()) == 0) file_.reject(error_.data());
    state.req_orientation = state.orientation;
    if (copies_samples && (state.bitspersample == 8 || state.bitspersample == 16)) {
      if (state.isContig != 0) state.put.contig = copy_interleaved;
      if (state.isContig == 0) state.put.separate = copy_planes;
    }
    for (int sample = 0; state.Bitdepth16To8 != nullptr && sample <= UINT16_MAX; ++sample)
      state.Bitdepth16To8[sample] = sample >> 8;
    const bool whole = TIFFRGBAImageGet(&state, pixels, state.width, state.height) != 0;
    TIFFRGBAImageEnd(&state);
    if (!whole) file_.reject(error_.data());
  }

  const EncodedImage& file_;
  Message error_{}, warning_{};
  std::unique_ptr<TIFF, void (*)(TIFF*)> tiff_{nullptr, TIFFClose};
};

}  // namespace

constexpr Codec kTiffCodec = {[](const EncodedImage& file) { return TiffReader(file).extent(); },
                              [](const EncodedImage& file, const Framing& framing, SampleScale& scale) {
                                return TiffReader(file).read(framing, scale);
                              }};

}  // namespace wick::data
