// Element types. The 16-bit floats are only stored: all arithmetic on them is
// done in float.
#pragma once

#include <ptx.cuh>

constexpr float LOG2_E = 1.44269504f;

__device__ inline float infinity() { return __uint_as_float(0x7f800000u); }

// A stored element as a number to compute with.
template <class T> __device__ T wide(T x) { return x; }
__device__ inline float wide(Half x) { return half_bits_to_float(x.bits); }
__device__ inline float wide(BFloat x) {
  return __uint_as_float(unsigned(x.bits) << 16);
}

template <class T> using Wide = decltype(wide(T{}));

template <class T> __device__ T narrow(Wide<T> x) { return x; }
template <> __device__ inline Half narrow<Half>(float x) {
  return {float_to_half_bits(x)};
}
template <> __device__ inline BFloat narrow<BFloat>(float x) {
  const unsigned bits = __float_as_uint(x);
  const unsigned to_even = bits + 0x7fffu + (bits >> 16 & 1);
  return {static_cast<unsigned short>(x != x ? 0x7fc0u : to_even >> 16)};
}

// A number as a stored element.
template <class T, class From> __device__ T as(From x) {
  return narrow<T>(static_cast<Wide<T>>(x));
}

// Unlike fmaxf and fminf, these keep a NaN.
template <class T> __device__ T larger(T a, T b) {
  return a > b || a != a ? a : b;
}
template <class T> __device__ T smaller(T a, T b) {
  return a < b || a != a ? a : b;
}

template <int Lanes, class T>
__device__ Pack<T, Lanes> load_pack(const T *first) {
  return *reinterpret_cast<const Pack<T, Lanes> *>(first);
}

template <class T, int Lanes>
__device__ void store_pack(T *first, const Pack<T, Lanes> &x) {
  *reinterpret_cast<Pack<T, Lanes> *>(first) = x;
}

template <class T> __device__ void store_two(T *first, float a, float b) {
  if constexpr (IS_SAME<T, float>)
    store_pack(first, Pack<float, 2>{a, b});
  else
    *reinterpret_cast<Pair *>(first) = to_pair<T>(a, b);
}

// Words serve as 8 elements of 16 bits, or 4 floats, and stay in 4 registers.
template <class T> constexpr int PER_WORDS = sizeof(Words) / sizeof(T);

__device__ inline Words load_words(const void *first) {
  return *static_cast<const Words *>(first);
}

__device__ inline void store_words(void *first, const Words &x) {
  *static_cast<Words *>(first) = x;
}

template <class T> __device__ float element_of(const Words &x, int i) {
  if constexpr (IS_SAME<T, float>)
    return __uint_as_float(x.lanes[i]);
  else
    return from_pair<T>(x.lanes[i / 2], i % 2);
}

// The elements f(0), f(1) and so on.
template <class T, class F> __device__ Words words_of(F f) {
  Words result;
  UNROLLED for (int i = 0; i < 4; ++i) {
    if constexpr (IS_SAME<T, float>)
      result.lanes[i] = __float_as_uint(f(i));
    else
      result.lanes[i] = to_pair<T>(f(2 * i), f(2 * i + 1));
  }
  return result;
}

// Where a kernel reports bad data: it writes its step's number there, and reads
// nothing astray.
struct Fault {
  int *cell;
  Index step;

  __device__ void raise() const { *cell = static_cast<int>(step); }
};
