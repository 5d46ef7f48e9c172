#include <algorithm>

#include <wick/apps/tool/report/figure.h>

namespace wick::tool {
namespace {

constexpr int kLargestPicture = 128;

std::string base64(const std::string& bytes) {
  constexpr std::string_view digits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  std::string text;
  for (size_t at = 0; at < bytes.size(); at += 3) {
    const size_t taken = std::min<size_t>(3, bytes.size() - at);
    uint32_t bits = 0;
    for (size_t k = 0; k < taken; ++k) bits |= static_cast<uint8_t>(bytes[at + k]) << (16 - 8 * k);
    for (size_t k = 0; k < 4; ++k) text += k <= taken ? digits[bits >> (18 - 6 * k) & 63] : '=';
  }
  return text;
}

}  // namespace

Html draw_figure(data::Image image, const std::string& origin, const Html& caption) {
  if (image.width > kLargestPicture)
    image = data::frame(image, {.size = kLargestPicture, .channels = image.channels});
  return Html(R"(<figure title="{0}"><img class="{1}" alt="{0}" src="data:image/png;base64,{2}">)"
              "<figcaption>{3}<small>{4}</small></figcaption></figure>\n",
              origin, image.width <= 64 ? "coarse" : "fine", base64(data::encode_png(image)), caption,
              origin.substr(origin.rfind('/') + 1));
}

Html draw_caption(const std::string& origin, const Html& caption) {
  return Html("<figure><figcaption>{}<small>{}</small></figcaption></figure>\n", caption, origin);
}

}  // namespace wick::tool
