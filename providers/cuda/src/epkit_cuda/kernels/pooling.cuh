// Pooling over up to three axes.
#pragma once

#include "source.cuh"

struct Window {
  Index size, kernel, stride, dilation, before, after;

  __device__ Index source(Index position, int tap) const {
    return position * stride + tap * dilation - before;
  }
  __device__ bool is_inside(Index source) const {
    return 0 <= source && source < size;
  }
  __device__ Index nearest(Index source) const {
    return min(max(source, Index(0)), size - 1);
  }

  // The taps that an average divides by. Under ceil_mode, some lie past the
  // padding.
  __device__ int taps(Index position, bool with_padding) const {
    int count = 0;
    for (int tap = 0; tap < kernel; ++tap) {
      const Index at = source(position, tap);
      count += with_padding ? at < size + after : is_inside(at);
    }
    return count;
  }
};

// Pixels are [images, outer, depth, height, width, inner], and the channels are
// the outer or the inner. The output is dense.
using Pixel = Axes<6>;

template <class T> struct Pool {
  T *output;
  Pixel sizes;
  Index count;
  Window depth, height, width;
};

// A tap in the padding reads the nearest pixel and drops it, so that no load
// waits behind a branch.
template <class Fold, int Lanes, class T, class Source>
__device__ Pack<float, Lanes> fold_window(const Pool<T> &a, const Pixel &place,
                                          const Source &source) {
  Pack<float, Lanes> totals;
  UNROLLED for (float &total : totals.lanes)
    total = Fold::template start<float>();
  if (!a.depth.size || !a.height.size || !a.width.size)
    return totals;
  const bool has_gaps =
      a.depth.dilation * a.height.dilation * a.width.dilation > 1;
  const int across = a.width.kernel, plane = a.height.kernel * across;
#pragma unroll 9
  for (int tap = 0; tap < a.depth.kernel * plane; ++tap) {
    const Index z = a.depth.source(place.of[2], tap / plane);
    const Index y = a.height.source(place.of[3], tap % plane / across);
    const Index x = a.width.source(place.of[4], tap % across);
    const auto pixel = converted<float>(
        source(Pixel{place.of[0], place.of[1], a.depth.nearest(z),
                     a.height.nearest(y), a.width.nearest(x), place.of[5]}));
    // With no gaps, the nearest pixel is in the window, and changes no maximum.
    const bool counts =
        (IS_SAME<Fold, Maximum> && !has_gaps) ||
        (a.depth.is_inside(z) && a.height.is_inside(y) && a.width.is_inside(x));
    UNROLLED for (int e = 0; e < Lanes; ++e) {
      float &total = totals.lanes[e];
      total = counts ? Fold::join(total, pixel.lanes[e]) : total;
    }
  }
  return totals;
}

template <class T, int Lanes, class Fold, bool WithPadding, class Source>
__device__ void pool(Pool<T> a, Source source) {
  follow_earlier_kernels();
  const Index first = thread_number() * Lanes;
  if (first >= a.count)
    return;
  const Pixel place = locate<6>(first, a.count, a.sizes);
  Pack<float, Lanes> totals = fold_window<Fold, Lanes>(a, place, source);
  if constexpr (IS_SAME<Fold, Sum>) {
    const float taps = float(a.depth.taps(place.of[2], WithPadding)) *
                       a.height.taps(place.of[3], WithPadding) *
                       a.width.taps(place.of[4], WithPadding);
    UNROLLED for (float &total : totals.lanes)
      total /= taps;
  }
  store_pack(a.output + first, converted<T>(totals));
}
