// Elementwise operators that the math library lacks. Generated kernels chain
// them.
#pragma once

#include "numbers.cuh"

namespace op {

template <class T> __device__ T same(T x) { return x; }
template <class T> __device__ T add(T a, T b) { return a + b; }
template <class T> __device__ T subtract(T a, T b) { return a - b; }
template <class T> __device__ T multiply(T a, T b) { return a * b; }
template <class T> __device__ T negate(T x) { return -x; }
template <class T> __device__ T sign(T x) {
  return x > 0 ? T(1) : x < 0 ? T(-1) : x;
}
template <class T> __device__ T absolute(T x) { return x < 0 ? -x : x; }
__device__ inline float absolute(float x) { return fabsf(x); }

// The lowest integer over -1 overflows, which C leaves undefined.
template <class T> __device__ bool is_minus_one(T x) {
  return T(-1) < T(1) && x == T(-1);
}
template <class T> __device__ T divisor(T x, Fault fault) {
  if (x == 0)
    fault.raise();
  return x == 0 ? T(1) : x;
}
template <class T> __device__ T divide(T a, T b) {
  return is_minus_one(b) ? T(0ull - a) : T(a / b);
}
__device__ inline float divide(float a, float b) { return a / b; }
template <class T> __device__ T truncated_remainder(T a, T b) {
  return is_minus_one(b) ? T(0) : T(a % b);
}
__device__ inline float truncated_remainder(float a, float b) {
  return fmodf(a, b);
}
template <class T> __device__ T floored_remainder(T a, T b) {
  const T rest = truncated_remainder(a, b);
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

template <class T> __device__ bool equal(T a, T b) { return a == b; }
template <class T> __device__ bool less(T a, T b) { return a < b; }
template <class T> __device__ bool less_or_equal(T a, T b) { return a <= b; }
template <class T> __device__ bool not_equal(T a, T b) { return a != b; }
template <class T> __device__ T bits_and(T a, T b) { return a & b; }
template <class T> __device__ T bits_or(T a, T b) { return a | b; }
template <class T> __device__ T bits_xor(T a, T b) { return a ^ b; }
template <class T> __device__ T bits_not(T x) { return ~x; }
template <class T> __device__ T choose(bool condition, T a, T b) {
  return condition ? a : b;
}
template <class T> __device__ T relu(T x) { return larger(x, T(0)); }
template <class T> __device__ T leaky_relu(T x, T slope) {
  return x < 0 ? x * slope : x;
}

__device__ inline bool invert(bool x) { return !x; }

__device__ inline float softplus(float x) {
  return relu(x) + log1pf(expf(-fabsf(x)));
}

// This form subtracts no nearly equal numbers, so it is accurate far below
// zero.
__device__ inline float gelu(float x) {
  return x * 0.5f * erfcf(x * -0.70710678f);
}

__device__ inline float sigmoid(float x) { return 1 / (1 + expf(-x)); }

// These two are for results that are rounded to 16 bits. The tail of the normal
// distribution is Abramowitz and Stegun's 7.1.26, within 1e-7.
__device__ inline float rough_gelu(float x) {
  const float t = reciprocal_fast(1 + 0.23164189f * fabsf(x));
  const float series =
      t * (0.127414796f +
           t * (-0.142248368f +
                t * (0.71070687f + t * (-0.72657601f + t * 0.53070271f))));
  const float tail = series * exp2_fast(x * x * (-0.5f * LOG2_E));
  return x * (x < 0 ? tail : 1 - tail);
}

__device__ inline float rough_sigmoid(float x) {
  return reciprocal_fast(1 + exp2_fast(x * -LOG2_E));
}

} // namespace op
