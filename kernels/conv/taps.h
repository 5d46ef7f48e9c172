#pragma once

// What the methods that read their input where it lies share: a table of the pixels under each window, and a
// tile of sums that stays in registers.

#include <wick/kernels/conv/bands.h>
#include <wick/kernels/loops/share_arrays.h>
#include <wick/kernels/runtime/simd.h>

namespace wick::kernels {

/// The address of the pixel that each tap of each window of a band lies on.
template <class T>
struct TapTable {
  /// A tap's pixels, in the order of the band's windows. Padding follows them, as far as a tile can reach.
  T* const* operator[](int tap) const { return addresses + tap * pitch; }

  T* const* addresses;
  int64_t pitch;
  T* padding;  ///< One pixel, which stands for all those outside the image.
};

/// The threads' memory for such tables. The bands must have `pads` turned off.
class TapTables {
 public:
  TapTables(const ConvShape& shape, const Bands& bands);

  /// Each is valid until the share's next call. The input's padding is zeros, and the gradient's is scratch.
  TapTable<const float> of_input(const Band& band) const;
  TapTable<float> of_input_gradient(const Band& band) const;

 private:
  template <class T>
  TapTable<T> fill(const Band& band, T* const* Strip::* rows) const;

  ConvShape s_;
  int64_t pitch_, pixel_size_;
  ShareArrays memory_;  ///< The pixel of padding, and then the addresses.
};

/// The most rows that a tile may have.
constexpr int kMostTileRows = 8;

/// Sums for some rows of `Vectors` neighbouring vectors each. Rows are given as a function from a row's
/// number to its address.
template <class V, int Rows, int Vectors>
struct SumTile {
  template <class Body>
  WICK_INLINE static void for_each(const Body& body) {
    WICK_UNROLL for (int row = 0; row < Rows; ++row) {
      WICK_UNROLL for (int v = 0; v < Vectors; ++v) body(row, v);
    }
  }

  /// Adds the products of `left(row, v)`, which is a number or a vector, and the vectors at `right`.
  template <class Left>
  WICK_INLINE void add_products(const Left& left, const float* right) {
    V factors[Vectors];
    WICK_UNROLL for (int v = 0; v < Vectors; ++v) factors[v] = load_vector<V>(right + v * kLanes<V>);
    for_each([&](int row, int v) WICK_INLINE { sums[row][v] += left(row, v) * factors[v]; });
  }

  /// Writes the first `count` rows, or adds to them.
  template <class Address>
  WICK_INLINE void store(const Address& address, int64_t count, bool accumulate) const {
    for_each([&](int row, int v) WICK_INLINE {
      if (row >= count) return;
      float* to = address(row) + v * kLanes<V>;
      store_vector(to, accumulate ? sums[row][v] + load_vector<V>(to) : sums[row][v]);
    });
  }

  V sums[Rows][Vectors] = {};
};

/// Covers `count` floats with calls of `body.template operator()<U, Vectors>(offset)`: two vectors at a time,
/// and then single ones, which grow narrower.
template <class V, class Body>
WICK_INLINE inline void for_each_panel(int64_t count, const Body& body) {
  int64_t offset = 0;
  const auto take = [&]<class U, int Vectors>() WICK_INLINE {
    for (; offset + Vectors * kLanes<U> <= count; offset += Vectors * kLanes<U>)
      body.template operator()<U, Vectors>(offset);
  };
  take.template operator()<V, 2>();
  take.template operator()<V, 1>();
  if constexpr (kLanes<V> > kLanes<Vector8>) take.template operator()<Vector8, 1>();
  if constexpr (kLanes<V> > kLanes<Vector4>) take.template operator()<Vector4, 1>();
  take.template operator()<float, 1>();
}

}  // namespace wick::kernels
