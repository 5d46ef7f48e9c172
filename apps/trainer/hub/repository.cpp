#include <fcntl.h>
#include <sha1.h>
#include <sha2.h>
#include <sys/file.h>
#include <unistd.h>

#include <charconv>
#include <climits>
#include <cstring>
#include <fstream>
#include <memory>
#include <regex>
#include <thread>

#include <wick/apps/trainer/hub/environment.h>
#include <wick/apps/trainer/hub/http.h>
#include <wick/apps/trainer/hub/repository.h>
#include <wick/apps/trainer/support/passwords.h>
#include <wick/apps/trainer/support/paths.h>
#include <wick/apps/trainer/support/terminal.h>
#include <wick/data/file.h>
#include <wick/data/formats/text_file.h>
#include <wick/kernels/runtime/check.h>

namespace wick::trainer {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kMostFileBytes = int64_t{16} << 30;

/// Names from a server or from a repository's files become paths, so each is checked against a pattern.
bool matches(const std::string& text, const std::string& pattern) {
  return text.size() <= 256 && std::regex_match(text, std::regex(pattern));
}

/// It can't start with a dot, so it is never "." or "..".
constexpr const char* kPlainName = R"(\w[\w.-]*)";
constexpr const char* kCommit = "[0-9a-f]{40}";

/// The hub names a large file by its SHA-256, and a small one as git does.
std::string checksum_like(const std::string& expected, const std::string& path) {
  char digest[SHA256_DIGEST_STRING_LENGTH] = {};
  if (expected.size() == 64) {
    SHA256File(path.c_str(), digest);
  } else {
    const std::string object = fmt::format("blob {}{}{}", fs::file_size(path), '\0', data::read_file(path));
    SHA1Data(reinterpret_cast<const uint8_t*>(object.data()), object.size(), digest);
  }
  return digest;
}

/// Waits for the lock that the hub's own client takes too, and holds it for as long as the handle lives.
std::shared_ptr<void> lock_file(const fs::path& path, const std::atomic<bool>* cancelled) {
  make_folder(path.parent_path());
  const int descriptor = open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0664);
  check(descriptor >= 0, "can't open {}: {}", path.string(), std::strerror(errno));
  std::shared_ptr<void> handle(nullptr, [descriptor](void*) { close(descriptor); });
  while (flock(descriptor, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    check(cancelled == nullptr || !*cancelled, "it was interrupted");
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
  }
  return handle;
}

}  // namespace

Repository::Repository(const std::string& name, const HubOptions& options)
    : options_(options), endpoint_(hub_endpoint()), token_(hub_token()) {
  const size_t at = name.find('@');
  if (is_hub_name(name)) id_ = name.substr(3, at - 3);
  revision_ = at == std::string::npos ? "main" : name.substr(at + 1);
  check(matches(id_, fmt::format("{0}/{0}", kPlainName)) && id_.find("--") == std::string::npos &&
            matches(revision_, fmt::format("{0}(/{0})*", kPlainName)),
        "{} isn't a published model's name, which reads hf:OWNER/NAME or hf:OWNER/NAME@REVISION", name);
  root_ = fs::path(hub_cache()) / ("models--" + std::string(id_).replace(id_.find('/'), 1, "--"));
  const std::string forbidder = options.offline ? "--no-download" : offline_variable();
  options_.offline = !forbidder.empty();

  const std::string reference = root_ / "refs" / revision_;
  const std::string known = exists(reference) ? data::trimmed(data::read_text(reference)) : revision_;
  commit_ = known;
  const bool is_cached = matches(commit_, kCommit) && exists(folder() + "/config.json");
  if (options_.offline) {
    check(is_cached, "{} isn't in the cache, {}, and {} forbids fetching it", name,
          root_.parent_path().string(), forbidder);
  } else if (!is_cached || commit_ != revision_) {
    try {
      commit_ = revision_;
      const std::optional<Listing> listing = look_up("config.json", !is_cached);
      check(listing.has_value(), "{} has no such model or revision, or it has no config.json",
            without_password(endpoint_));
      commit_ = listing->commit;
    } catch (const Error& error) {
      check(is_cached, "can't fetch {}: {}", name, error.what());
      commit_ = known;
      options_.offline = true;
      if (!options.quiet)
        fmt::print(stderr, "Using the cached {}, since {}\n", name, printable(error.what()));
    }
  }
}

std::string Repository::address_of(const std::string& file) const {
  return fmt::format("{}/{}/resolve/{}/{}", endpoint_, id_,
                     std::regex_replace(commit_, std::regex("/"), "%2F"), file);
}

std::optional<Repository::Listing> Repository::look_up(const std::string& file, bool waits) const {
  HttpRequest request{.address = address_of(file), .token = token_, .cancelled = options_.cancelled};
  HttpReply reply;
  const auto attempt = [&] {
    reply = send(request);
    if (reply.failure && reply.failure->pause.count() > 0 && !waits) reply.failure->attempts = 1;
    return reply.failure;
  };
  // A model that was renamed redirects within the hub, and a mirror may send a client on to another hub. A
  // large file redirects to a store, but is described here.
  for (int redirects = 0; redirects < 5; ++redirects) {
    reply.failure = with_retries(attempt, options_.quiet ? nullptr : stderr, options_.cancelled);
    if (reply.failure || reply.redirect.empty() || reply.headers.contains("x-linked-etag")) break;
    const bool stays = is_same_server(reply.redirect, endpoint_);
    if (!stays && reply.headers.contains("x-repo-commit")) break;
    request.address = reply.redirect;
    request.token = stays ? token_ : "";
  }
  if (reply.status == 404) return std::nullopt;
  check(reply.status != 401 && reply.status != 403,
        "{} refused with {}; the model may not exist, or may need HF_TOKEN", without_password(endpoint_),
        reply.status);
  if (reply.failure) fail("{}: {}", without_password(endpoint_), reply.failure->cause);

  const auto header = [&](const char* linked, const char* plain) {
    return reply.headers[reply.headers.contains(linked) ? linked : plain];
  };
  Listing listing{reply.headers["x-repo-commit"], header("x-linked-etag", "etag"), -1};
  if (listing.checksum.starts_with("W/")) listing.checksum.erase(0, 2);
  std::erase(listing.checksum, '"');
  check(matches(listing.commit, kCommit) && matches(listing.checksum, "[0-9a-f]{40}|[0-9a-f]{64}"),
        "{} doesn't answer as a model hub does: it gives no commit and checksum for {}",
        without_password(endpoint_), file);
  // A redirect's own length says nothing of the file.
  const std::string size = header("x-linked-size", reply.status == 200 ? "content-length" : "x-linked-size");
  std::from_chars(size.data(), size.data() + size.size(), listing.size);
  check(listing.size <= kMostFileBytes, "{} has {} bytes, which is past the limit of {}", file, listing.size,
        kMostFileBytes);
  return listing;
}

void Repository::download(const std::string& file, const Listing& listing) const {
  const std::string blob = root_ / "blobs" / listing.checksum;
  const std::string partial = blob + ".incomplete";
  std::FILE* notes = options_.quiet ? nullptr : stderr;
  if (notes != nullptr) fmt::print(notes, "Downloading {} of {}\n", file, id_);
  make_folder(root_ / "blobs");
  const auto attempt = [&]() -> std::optional<HttpFailure> {
    std::ofstream out(partial, std::ios::binary | std::ios::app);
    check(out.good(), "can't write {}: {}", partial, std::strerror(errno));
    const auto from = static_cast<int64_t>(fs::file_size(partial));
    int64_t size = from;
    const auto receive = [&](std::string_view bytes) {
      size += std::ssize(bytes);
      check(size <= (listing.size < 0 ? kMostFileBytes : listing.size), "{} is longer than the hub said",
            file);
      check((out << bytes).flush().good(), "can't write {}: {}", partial, std::strerror(errno));
    };
    if (listing.size < 0 || from < listing.size) {
      const HttpReply reply = send({address_of(file), receive, from, token_, options_.cancelled, notes});
      if (reply.failure && !reply.ignored_range && reply.status != 416) return reply.failure;
    }
    if (checksum_like(listing.checksum, partial) == listing.checksum) return {};
    fs::remove(partial);
    // What an earlier attempt left may be the cause.
    return HttpFailure{"it doesn't match its checksum", from > 0 ? INT_MAX : 1};
  };
  if (const auto failure = with_retries(attempt, notes, options_.cancelled))
    fail("can't fetch {} of {}: {}", file, id_, failure->cause);
  const int descriptor = open(partial.c_str(), O_RDONLY | O_CLOEXEC);
  fsync(descriptor);
  close(descriptor);
  fs::rename(partial, blob);
}

bool Repository::fetch(const std::string& file) const {
  check(matches(file, kPlainName), "{} names the file \"{}\", but only plain names are fetched", id_, file);
  const fs::path link = fs::path(folder()) / file;
  if (exists(link)) return true;
  const std::optional<Listing> listing = options_.offline ? std::nullopt : look_up(file, true);
  if (!listing) return false;
  const auto lock = lock_file(
      root_.parent_path() / ".locks" / root_.filename() / (listing->checksum + ".lock"), options_.cancelled);
  if (!exists(root_ / "blobs" / listing->checksum)) download(file, *listing);
  if (exists(link)) return true;
  make_folder(folder());
  std::error_code error;
  fs::remove(link, error);  // Its blob is gone.
  fs::create_symlink("../../blobs/" + listing->checksum, link, error);
  check(!error, "can't make the link {}: {}", link.string(), error.message());
  return true;
}

void Repository::remember() const {
  const fs::path reference = root_ / "refs" / revision_;
  if (revision_ == commit_ || (exists(reference) && data::read_file(reference) == commit_)) return;
  const auto lock =
      lock_file(root_.parent_path() / ".locks" / root_.filename() / "refs.lock", options_.cancelled);
  make_folder(reference.parent_path());
  data::write_file(reference, commit_);
}

std::string Repository::absence() const {
  return options_.offline ? " in the cache, and the hub wasn't asked" : "";
}

}  // namespace wick::trainer
