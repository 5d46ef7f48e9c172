#include <md5.h>

#include <wick/apps/trainer/datasets/fetch.h>
#include <wick/apps/trainer/hub/http.h>
#include <wick/apps/trainer/support/passwords.h>
#include <wick/data/file.h>
#include <wick/data/formats/published.h>
#include <wick/kernels/runtime/check.h>

namespace wick::trainer {
namespace {

std::optional<HttpFailure> fetch_once(HttpRequest request, const std::string& md5, const std::string& path) {
  data::AtomicFile file(path);
  MD5_CTX sum{};
  MD5Init(&sum);
  int64_t size = 0;
  request.receive = [&](std::string_view bytes) {
    size += std::ssize(bytes);
    check(size <= data::kMaxSetBytes, "it is past the limit of {} bytes", data::kMaxSetBytes);
    file.write(bytes);
    MD5Update(&sum, reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size());
  };
  HttpReply reply = send(request);
  if (reply.failure) return reply.failure;
  char digest[MD5_DIGEST_STRING_LENGTH];
  if (MD5End(&sum, digest) != md5) {
    return HttpFailure{fmt::format("it sent {} bytes of {} with the MD5 {}, but the published one is {}",
                                   size, reply.headers.try_emplace("content-type", "data").first->second,
                                   digest, md5)};
  }
  file.commit();
  return {};
}

}  // namespace

void fetch(const std::vector<std::string>& addresses, const std::string& md5, const std::string& path,
           const std::atomic<bool>& cancelled, bool quiet) {
  std::string causes;
  for (const std::string& address : addresses) {
    if (!quiet) fmt::print("Downloading {}\n", without_password(address));
    const HttpRequest request{
        .address = address, .cancelled = &cancelled, .progress = quiet ? nullptr : stdout};
    const auto failure =
        with_retries([&] { return fetch_once(request, md5, path); }, request.progress, &cancelled);
    if (!failure) return;
    causes += fmt::format("{}{}: {}", causes.empty() ? "" : "; ", without_password(address), failure->cause);
  }
  throw Error(causes);
}

}  // namespace wick::trainer
