// Masks in the form that flash attention loads, made once for all layers.
#pragma once

#include "attention.cuh"

// A warp takes a row. Rows of the output are `pitch` apart.
template <class From, class To> struct Mask {
  Heads<const From> given;
  To *output;
  int *stops; // for each row: no key from there on has any weight
  Index rows, heads, queries, keys, pitch;
  bool is_inverted;

  __device__ const From *source(Index row) const {
    return given.row(row / queries / heads, row / queries % heads,
                     row % queries);
  }
};

// Exporters hide a key by this or by minus infinity.
template <class T> __device__ float lowest_finite() {
  return IS_SAME<T, Half>
             ? -65504
             : __uint_as_float(IS_SAME<T, BFloat> ? 0xff7f0000u : 0xff7fffffu);
}

// Finds where a row's hidden keys begin. They have no weight only beside a key
// that is clearly visible.
struct Survey {
  int stop = 0, is_seen = false;

  __device__ void note(int key, bool is_hidden, bool is_clear) {
    stop = is_hidden ? stop : key + 1;
    is_seen |= is_clear;
  }

  __device__ void finish(int *result, int keys) const {
    const int last = across_warp<Maximum>(stop);
    const bool any = across_warp<Maximum>(is_seen);
    if (lane() == 0)
      *result = any ? last : keys;
  }
};

// Rows start on 16 bytes. Their padding is left as it is.
template <class T> __device__ void align_bias(Mask<T, T> a) {
  for (Index thread : thread_items(a.rows * WARP)) {
    const Index row = thread / WARP;
    const T *source = a.source(row);
    Survey survey;
#pragma unroll 4
    for (int key = lane(); key < a.keys; key += WARP) {
      const T x = a.output[row * a.pitch + key] = source[key * a.given.element];
      survey.note(key, wide(x) <= lowest_finite<T>(), wide(x) > -1024);
    }
    survey.finish(a.stops + row, a.keys);
  }
}

// A bit for each key, which is set if it is kept.
__device__ inline void pack_keep(Mask<bool, unsigned char> a) {
  for (Index thread : thread_items(a.rows * WARP)) {
    const Index row = thread / WARP;
    const bool *source = a.source(row);
    Survey survey;
    for (int byte = lane(); byte < a.pitch; byte += WARP) {
      unsigned bits = 0;
      UNROLLED for (int i = 0; i < 8; ++i) {
        const int key = 8 * byte + i;
        const bool is_kept =
            key < a.keys && source[key * a.given.element] != a.is_inverted;
        bits |= unsigned(is_kept) << i;
        survey.note(key, !is_kept, is_kept);
      }
      a.output[row * a.pitch + byte] = bits;
    }
    survey.finish(a.stops + row, a.keys);
  }
}
