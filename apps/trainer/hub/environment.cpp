#include <algorithm>
#include <cctype>
#include <cstdlib>
#include <set>

#include <wick/apps/trainer/hub/environment.h>
#include <wick/apps/trainer/support/paths.h>
#include <wick/data/file.h>
#include <wick/data/formats/text_file.h>
#include <wick/kernels/runtime/check.h>

namespace wick::trainer {
namespace {

std::string variable(const char* name, const std::string& usual = "") {
  const char* value = std::getenv(name);
  return value != nullptr && *value != 0 ? value : usual;
}

bool is_turned_on(const char* name) {
  const std::string value = data::lowered(variable(name));
  return value == "1" || value == "on" || value == "yes" || value == "true";
}

std::string path_variable(const char* name, const std::string& usual) {
  const std::string path = variable(name, usual);
  return path.starts_with("~/") ? variable("HOME") + path.substr(1) : path;
}

std::string hub_home() {
  return path_variable("HF_HOME", path_variable("XDG_CACHE_HOME", "~/.cache") + "/huggingface");
}

}  // namespace

std::string hub_endpoint() {
  const std::string address = variable("HF_ENDPOINT", "https://huggingface.co");
  return address.substr(0, address.find_last_not_of('/') + 1);
}

std::string hub_cache() {
  return path_variable("HF_HUB_CACHE", path_variable("HUGGINGFACE_HUB_CACHE", hub_home() + "/hub"));
}

std::string hub_token() {
  if (is_turned_on("HF_HUB_DISABLE_IMPLICIT_TOKEN")) return "";
  std::string token = variable("HF_TOKEN", variable("HUGGING_FACE_HUB_TOKEN"));
  std::erase(token, '\r');
  token = data::trimmed(token);
  const std::string path = path_variable("HF_TOKEN_PATH", hub_home() + "/token");
  if (token.empty() && exists(path)) token = data::trimmed(data::read_text(path));
  check(std::ranges::all_of(token, [](unsigned char c) { return std::isgraph(c); }),
        "the hub's token has a space or a line break in it");
  return token;
}

std::string offline_variable() {
  const char* name = variable("HF_HUB_OFFLINE").empty() ? "TRANSFORMERS_OFFLINE" : "HF_HUB_OFFLINE";
  return is_turned_on(name) ? name : "";
}

// Programs disagree on which of these comes first, so all count.
std::string named_certificates() {
  std::string text;
  for (const std::string& path :
       std::set{variable("SSL_CERT_FILE"), variable("CURL_CA_BUNDLE"), variable("REQUESTS_CA_BUNDLE")}) {
    if (exists(path)) text += data::read_file(path) + "\n";
  }
  return text;
}

}  // namespace wick::trainer
