#ifdef __x86_64__
#include <immintrin.h>
#endif

#include <cstring>

#include <wick/kernels/channels/cpu.h>
#include <wick/kernels/channels/pixels.h>

namespace wick::kernels {
namespace {

/// Assigning a whole 16-bit struct would keep a loop from being vectorized.
void store(float& element, float value) { element = value; }
template <class T>
void store(T& element, float value) {
  element.bits = T(value).bits;
}

template <class To, class From>
void convert_all(const From* from, To* to, int64_t count) {
  vectorized([=] {
    WICK_INDEPENDENT
    for (int64_t i = 0; i < count; ++i) store(to[i], convert<float>(from[i]));
  });
}

// An ordinary store first reads its line from memory. For a tensor that won't stay in the cache anyway,
// stores that go around the cache save that third of a copy's traffic.
#ifdef __x86_64__
bool is_worth_streaming(int64_t bytes) { return bytes >= int64_t{16} << 20 && cpu_isa() >= Isa::avx2; }

[[gnu::target(WICK_AVX2)]] void stream(const char* from, char* to, size_t bytes) {
  constexpr size_t width = sizeof(__m256i);
  size_t done = std::min(bytes, -reinterpret_cast<uintptr_t>(to) % width);
  std::memcpy(to, from, done);
  for (; done + width <= bytes; done += width)
    _mm256_stream_si256(reinterpret_cast<__m256i*>(to + done),
                        _mm256_loadu_si256(reinterpret_cast<const __m256i*>(from + done)));
  std::memcpy(to + done, from + done, bytes - done);
}
void end_streaming() { _mm_sfence(); }
#else
bool is_worth_streaming(int64_t /*bytes*/) { return false; }
void stream(const char* /*from*/, char* /*to*/, size_t /*bytes*/) {}
void end_streaming() {}
#endif

}  // namespace

void to_floats(DType dtype, const void* from, float* to, int64_t count) {
  with_floating_type(dtype, [&]<class T>() { convert_all(static_cast<const T*>(from), to, count); });
}

void from_floats(DType dtype, const float* from, void* to, int64_t count) {
  if (from != to)
    with_floating_type(dtype, [&]<class T>() { convert_all(from, static_cast<T*>(to), count); });
}

const float* PixelSource::view(Pixels pixels, float* scratch) const {
  if (floats() != nullptr) return floats() + pixels.begin * channels;
  read(pixels, scratch);
  return scratch;
}

void StoredSource::read(Pixels pixels, float* to) const {
  to_floats(dtype_, static_cast<const char*>(data_) + pixels.begin * channels * size_of(dtype_), to,
            pixels.count() * channels);
}

void StoredSource::will_read(Pixels pixels, Prefetcher& prefetcher) const {
  will_touch(data_, dtype_, channels, pixels, prefetcher);
}

const float* StoredSource::floats() const {
  return dtype_ == DType::float32 ? static_cast<const float*>(data_) : nullptr;
}

void StoredSink::write(int /*share*/, Pixels pixels, const float* values) {
  from_floats(dtype_, values, static_cast<char*>(data_) + pixels.begin * channels * size_of(dtype_),
              pixels.count() * channels);
}

void StoredSink::will_write(Pixels pixels, Prefetcher& prefetcher) const {
  will_touch(data_, dtype_, channels, pixels, prefetcher, Access::write);
}

float* StoredSink::floats() const { return dtype_ == DType::float32 ? static_cast<float*>(data_) : nullptr; }

void write_all(const float* values, int64_t count, PixelSink& sink) {
  Chunks(count, sink.channels).for_each([&](int share, Pixels pixels) {
    // Other threads have computed some of these, and the sink often works in place.
    const float* chunk = values + pixels.begin * sink.channels;
    const bool in_place = values == sink.floats();
    for (int64_t i = 0; i < pixels.count() * sink.channels; i += kLineFloats)
      in_place ? prefetch_to_write(chunk + i) : prefetch(chunk + i);
    sink.write(share, pixels, chunk);
  });
}

void transfer(const PixelSource& source, int64_t count, PixelSink& sink) {
  const Chunks chunks(count, source.channels, source.cost);
  const ShareArrays scratch(chunks.shares, chunks.size * source.channels);
  chunks.for_each([&](int share, Pixels pixels) {
    sink.write(share, pixels, source.view(pixels, sink.place(pixels, scratch[share])));
  });
  sink.finish();
}

void store_all(const PixelSource& source, int64_t count, const Destination& to) {
  if (to.data == nullptr && to.sums.data == nullptr) return;
  const auto pixel_bytes = static_cast<int64_t>(source.channels * size_of(to.dtype));
  const bool streams = to.data != nullptr && !to.is_source && is_worth_streaming(count * pixel_bytes);
  const Chunks chunks(count, source.channels, source.cost);
  const ShareArrays computed(chunks.shares, chunks.size * source.channels);
  const ShareArrays staged(chunks.shares, streams ? chunks.size * source.channels : 0);
  ChannelSums sums(source.channels, to.sums);
  const auto body = [&](int share, Pixels pixels) {
    char* target = to.data == nullptr ? nullptr : static_cast<char*>(to.data) + pixels.begin * pixel_bytes;
    void* place = streams ? static_cast<void*>(staged[share]) : target;
    const bool is_direct = place != nullptr && to.dtype == DType::float32;
    const float* values = source.view(pixels, is_direct ? static_cast<float*>(place) : computed[share]);
    sums.write(share, pixels, values);
    if (place != nullptr) from_floats(to.dtype, values, place, pixels.count() * source.channels);
    if (streams) stream(reinterpret_cast<const char*>(staged[share]), target, pixels.count() * pixel_bytes);
  };
  chunks.for_each(body, end_streaming);
  sums.finish();
}

}  // namespace wick::kernels
