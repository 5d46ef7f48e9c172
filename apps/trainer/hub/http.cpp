#include <curl/curl.h>

#include <algorithm>
#include <chrono>
#include <exception>
#include <memory>
#include <regex>
#include <thread>

#include <wick/apps/trainer/hub/curl_library.h>
#include <wick/apps/trainer/hub/environment.h>
#include <wick/apps/trainer/hub/http.h>
#include <wick/apps/trainer/support/passwords.h>
#include <wick/apps/trainer/support/terminal.h>
#include <wick/config.h>
#include <wick/data/formats/text_file.h>
#include <wick/kernels/runtime/check.h>

namespace wick::trainer {
namespace {

WICK_LAZY(kCurlLibrary, curl_easy_cleanup);
WICK_LAZY(kCurlLibrary, curl_easy_init);
WICK_LAZY(kCurlLibrary, curl_easy_nextheader);
WICK_LAZY(kCurlLibrary, curl_easy_perform);
WICK_LAZY(kCurlLibrary, curl_easy_strerror);
WICK_LAZY(kCurlLibrary, curl_free);
WICK_LAZY(kCurlLibrary, curl_url);
WICK_LAZY(kCurlLibrary, curl_url_cleanup);
WICK_LAZY(kCurlLibrary, curl_url_get);
WICK_LAZY(kCurlLibrary, curl_url_set);

/// A LazyFunction can't stand for a function that takes any arguments.
template <class Key, class Value>
void call_with_any_value(const char* name, CURL* curl, Key key, Value value) {
  reinterpret_cast<CURLcode (*)(CURL*, Key, ...)>(kCurlLibrary.find(name))(curl, key, value);
}

using Clock = std::chrono::steady_clock;
using namespace std::chrono_literals;

constexpr int kAttempts = 4;
constexpr long kSecondsToConnect = 20;  // That includes the name's lookup, which asks again only after 5 s.
constexpr long kSecondsOfSilence = 30;
constexpr long kMaxRedirects = 10;
constexpr std::chrono::seconds kLongestPause = 10min;

/// A line that is redrawn on a terminal, and elsewhere repeated now and then.
class ProgressLine {
 public:
  explicit ProgressLine(std::FILE* file)
      : file_(file), on_terminal_(file != nullptr && writes_to_terminal(file)) {}
  ~ProgressLine() {
    if (shown_ && on_terminal_) std::fputs("\r\033[K", file_);
  }
  ProgressLine(const ProgressLine&) = delete;
  ProgressLine& operator=(const ProgressLine&) = delete;

  void show(int64_t bytes, int64_t total) {
    if (file_ == nullptr || Clock::now() < next_) return;
    next_ = Clock::now() + (on_terminal_ ? 200ms : 10s);
    shown_ = true;
    const std::string share =
        total > 0 ? fmt::format(" of {:.1f} MB ({}%)", total / 1e6, 100 * bytes / total) : " MB";
    std::fputs(fmt::format("  {:.1f}{}{}", bytes / 1e6, share, on_terminal_ ? "\033[K\r" : "\n").c_str(),
               file_);
    std::fflush(file_);
  }

 private:
  std::FILE* file_;
  bool on_terminal_, shown_ = false;
  Clock::time_point next_ = Clock::now() + 1s;
};

class Transfer {
 public:
  explicit Transfer(const HttpRequest& request) : request_(request), progress_(request.progress) {
    check(curl_ != nullptr, "libcurl cannot start");
    set(CURLOPT_URL, request.address.c_str());
    set(request.receive ? CURLOPT_FOLLOWLOCATION : CURLOPT_NOBODY, 1L);
    set(CURLOPT_RESUME_FROM_LARGE, curl_off_t{request.from});
    if (!request.token.empty()) {  // libcurl keeps credentials from the hosts that it is redirected to.
      set(CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
      set(CURLOPT_XOAUTH2_BEARER, request.token.c_str());
    }
    if (std::string certificates = named_certificates(); !certificates.empty()) {
      curl_blob blob{certificates.data(), certificates.size(), CURL_BLOB_COPY};
      set(CURLOPT_CAINFO_BLOB, &blob);
    }
    if (const char* folder = std::getenv("SSL_CERT_DIR"); folder != nullptr && *folder != 0)
      set(CURLOPT_CAPATH, folder);
    set(CURLOPT_USERAGENT, "wick/" WICK_VERSION);
    set(CURLOPT_PROTOCOLS_STR, "http,https");
    set(CURLOPT_MAXREDIRS, kMaxRedirects);
    set(CURLOPT_FAILONERROR, 1L);
    set(CURLOPT_CONNECTTIMEOUT, kSecondsToConnect);
    set(CURLOPT_QUICK_EXIT, 1L);  // Or a name server that doesn't answer would outlast that.
    set(CURLOPT_LOW_SPEED_LIMIT, 1L);
    set(CURLOPT_LOW_SPEED_TIME, kSecondsOfSilence);
    set(CURLOPT_NOSIGNAL, 1L);
    set(CURLOPT_ERRORBUFFER, message_);
    set(CURLOPT_WRITEFUNCTION, receive);
    set(CURLOPT_WRITEDATA, this);
    set(CURLOPT_XFERINFOFUNCTION, tick);
    set(CURLOPT_XFERINFODATA, this);
    set(CURLOPT_NOPROGRESS, 0L);
  }

  HttpReply run() {
    const CURLcode code = curl_easy_perform(curl_.get());
    if (error_) std::rethrow_exception(error_);
    check(!cancelled(), "it was interrupted");
    HttpReply reply{.status = info<long>(CURLINFO_RESPONSE_CODE), .ignored_range = code == CURLE_RANGE_ERROR};
    if (code != CURLE_OK)
      reply.failure = {without_passwords(message_[0] != 0 ? message_ : curl_easy_strerror(code)),
                       attempts_for(code)};
    for (curl_header* header = nullptr;
         (header = curl_easy_nextheader(curl_.get(), CURLH_HEADER, -1, header)) != nullptr;) {
      reply.headers[data::lowered(header->name)] = header->value;
    }
    if (const char* address = info<const char*>(CURLINFO_REDIRECT_URL)) reply.redirect = address;
    if (reply.failure) reply.failure->pause = pause_asked_in(reply);
    return reply;
  }

 private:
  template <class Value>
  void set(CURLoption option, Value value) {
    call_with_any_value("curl_easy_setopt", curl_.get(), option, value);
  }

  template <class Value>
  Value info(CURLINFO name) const {
    Value value{};
    call_with_any_value("curl_easy_getinfo", curl_.get(), name, &value);
    return value;
  }

  /// A server that refuses, or whose name is unknown, isn't asked again, so that being offline shows at once.
  /// One that is silent may only have lost some packets, but each attempt at it is a long wait.
  int attempts_for(CURLcode code) const {
    const long status = info<long>(CURLINFO_RESPONSE_CODE);
    if (code == CURLE_HTTP_RETURNED_ERROR)
      return status >= 500 || status == 408 || status == 429 ? kAttempts : 1;
    if (code == CURLE_TOO_MANY_REDIRECTS || code == CURLE_UNSUPPORTED_PROTOCOL) return 1;
    if (info<long>(CURLINFO_REQUEST_SIZE) > 0) return kAttempts;
    return code == CURLE_OPERATION_TIMEDOUT ? 2 : 1;
  }

  /// The hub has a header of its own for when a used-up quota is renewed.
  std::chrono::seconds pause_asked_in(const HttpReply& reply) const {
    const auto quota = reply.headers.find("ratelimit");
    const std::string text = quota == reply.headers.end() ? "" : quota->second.substr(0, 256);
    std::smatch found;
    const bool is_used_up = std::regex_search(text, found, std::regex(R"(r=0; *t=(\d{1,9}))"));
    return std::chrono::seconds(is_used_up ? std::stol(found[1]) : info<curl_off_t>(CURLINFO_RETRY_AFTER));
  }

  bool cancelled() const { return request_.cancelled != nullptr && *request_.cancelled; }

  static size_t receive(char* bytes, size_t /*one*/, size_t count, void* self) {
    auto& transfer = *static_cast<Transfer*>(self);
    try {
      transfer.bytes_ += static_cast<int64_t>(count);
      transfer.request_.receive({bytes, count});
      return count;
    } catch (...) {
      transfer.error_ = std::current_exception();
      return CURL_WRITEFUNC_ERROR;
    }
  }

  static int tick(void* self, curl_off_t total, curl_off_t /*received*/, curl_off_t /*to_send*/,
                  curl_off_t /*sent*/) {
    auto& transfer = *static_cast<Transfer*>(self);
    const int64_t before = transfer.request_.from;
    if (transfer.bytes_ > 0)
      transfer.progress_.show(before + transfer.bytes_, total > 0 ? before + total : 0);
    return transfer.cancelled() ? 1 : 0;
  }

  const HttpRequest& request_;
  int64_t bytes_ = 0;
  ProgressLine progress_;
  std::exception_ptr error_;
  char message_[CURL_ERROR_SIZE] = {};
  std::unique_ptr<CURL, void (*)(CURL*)> curl_{curl_easy_init(), curl_easy_cleanup};
};

}  // namespace

HttpReply send(const HttpRequest& request) { return Transfer(request).run(); }

std::optional<HttpFailure> with_retries(const std::function<std::optional<HttpFailure>()>& attempt,
                                        std::FILE* notes, const std::atomic<bool>* cancelled) {
  for (int count = 1;; ++count) {
    std::optional<HttpFailure> failure = attempt();
    if (!failure) return failure;
    if (failure->pause > 0s)
      failure->cause += fmt::format(", and the server asks to wait {} s", failure->pause.count());
    if (count >= failure->attempts || failure->pause > kLongestPause) return failure;
    if (notes != nullptr) {
      fmt::print(notes, "  {}; trying again\n", printable(failure->cause));
      std::fflush(notes);
    }
    for (const auto end = Clock::now() + std::max(failure->pause, 0s) + 250ms * (1 << count);
         Clock::now() < end;) {
      check(cancelled == nullptr || !*cancelled, "it was interrupted");
      std::this_thread::sleep_for(50ms);
    }
  }
}

bool is_same_server(const std::string& first, const std::string& second) {
  const auto server_of = [](const std::string& address) {
    const std::unique_ptr<CURLU, void (*)(CURLU*)> url(curl_url(), curl_url_cleanup);
    curl_url_set(url.get(), CURLUPART_URL, address.c_str(), CURLU_GUESS_SCHEME);
    std::string parts;
    for (const CURLUPart part : {CURLUPART_SCHEME, CURLUPART_HOST, CURLUPART_PORT}) {
      char* text = nullptr;
      if (curl_url_get(url.get(), part, &text, CURLU_DEFAULT_PORT) != CURLUE_OK) return address;
      parts += data::lowered(text) + " ";
      curl_free(text);
    }
    return parts;
  };
  return server_of(first) == server_of(second);
}

}  // namespace wick::trainer
