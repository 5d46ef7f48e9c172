// Usage: wick-tokenizer-runner TOKENIZER_JSON TEXT IDS DECODED
// Encodes a file, writes its ids as 32-bit integers and what they decode to, and prints the seconds that
// reading the tokenizer and encoding took.

#include <chrono>
#include <cstdio>
#include <string>
#include <vector>

#include <wick/data/file.h>
#include <wick/data/text/tokenizer.h>
#include <wick/kernels/runtime/error.h>

int main(int count, char** arguments) {
  using Clock = std::chrono::steady_clock;
  using Seconds = std::chrono::duration<double>;
  if (count != 5) return 2;
  try {
    const std::string text = wick::data::read_file(arguments[2]);
    const auto start = Clock::now();
    const wick::data::Tokenizer tokenizer(arguments[1]);
    const auto read = Clock::now();
    const std::vector<int32_t> ids = tokenizer.encode(text);
    std::printf("%f %f\n", Seconds(read - start).count(), Seconds(Clock::now() - read).count());
    wick::data::write_file(arguments[3],
                           {reinterpret_cast<const char*>(ids.data()), ids.size() * sizeof(int32_t)});
    wick::data::write_file(arguments[4], tokenizer.decode(ids));
  } catch (const wick::Error& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
