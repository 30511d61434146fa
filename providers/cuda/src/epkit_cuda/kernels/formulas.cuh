// Elementwise operators that the math library lacks. Generated kernels chain
// them.
#pragma once

#include "numbers.cuh"

namespace op {

template <class T> __device__ T same(T x) { return x; }
template <class T> __device__ T add(T a, T b) { return a + b; }
template <class T> __device__ T subtract(T a, T b) { return a - b; }
template <class T> __device__ T multiply(T a, T b) { return a * b; }
template <class T> __device__ T divide(T a, T b) { return a / b; }
template <class T> __device__ T negate(T x) { return -x; }
template <class T> __device__ T square(T x) { return x * x; }
template <class T> __device__ T sign(T x) {
  return x > 0 ? T(1) : x < 0 ? T(-1) : x;
}
template <class T> __device__ T absolute(T x) { return x < 0 ? -x : x; }
__device__ inline float absolute(float x) { return fabsf(x); }

template <class T> __device__ T truncated_remainder(T a, T b) { return a % b; }
template <class T> __device__ T floored_remainder(T a, T b) {
  const T rest = a % b;
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

template <class T> __device__ bool equal(T a, T b) { return a == b; }
template <class T> __device__ bool less(T a, T b) { return a < b; }
template <class T> __device__ bool less_or_equal(T a, T b) { return a <= b; }
template <class T> __device__ bool greater(T a, T b) { return a > b; }
template <class T> __device__ bool greater_or_equal(T a, T b) { return a >= b; }
template <class T> __device__ T bits_and(T a, T b) { return a & b; }
template <class T> __device__ T bits_or(T a, T b) { return a | b; }
template <class T> __device__ T bits_xor(T a, T b) { return a ^ b; }
template <class T> __device__ T bits_not(T x) { return ~x; }
template <class T> __device__ T choose(bool condition, T a, T b) {
  return condition ? a : b;
}
template <class T> __device__ T clip(T x, T low, T high) {
  return smaller(larger(x, low), high);
}
template <class T> __device__ T relu(T x) { return larger(x, T(0)); }
template <class T> __device__ T leaky_relu(T x, T slope) {
  return x < 0 ? x * slope : x;
}

__device__ inline bool invert(bool x) { return !x; }
__device__ inline bool is_nan(float x) { return x != x; }
__device__ inline bool is_infinite(float x, float negative, float positive) {
  return (negative != 0 && x == -infinity()) ||
         (positive != 0 && x == infinity());
}

__device__ inline float reciprocal(float x) { return 1 / x; }
__device__ inline float sigmoid(float x) { return 1 / (1 + expf(-x)); }
__device__ inline float swish(float x, float alpha) {
  return x * sigmoid(alpha * x);
}
__device__ inline float softplus(float x) {
  return relu(x) + log1pf(expf(-fabsf(x)));
}
__device__ inline float softsign(float x) { return x / (1 + fabsf(x)); }
__device__ inline float mish(float x) { return x * tanhf(softplus(x)); }
__device__ inline float threshold(float x, float alpha) {
  return x > alpha ? x : 0;
}
__device__ inline float elu(float x, float alpha) {
  return x < 0 ? alpha * expm1f(x) : x;
}
__device__ inline float selu(float x, float alpha, float gamma) {
  return gamma * elu(x, alpha);
}
__device__ inline float celu(float x, float alpha) {
  return x < 0 ? alpha * expm1f(x / alpha) : x;
}

__device__ inline float hard_sigmoid(float x, float alpha, float beta) {
  return clip(alpha * x + beta, 0.0f, 1.0f);
}
__device__ inline float hard_gate(float x, float alpha, float beta) {
  return x * hard_sigmoid(x, alpha, beta);
}
__device__ inline float hard_swish(float x) {
  return x * (clip(x + 3, 0.0f, 6.0f) / 6);
}

// Neither form subtracts nearly equal numbers, so both are accurate far below
// zero.
__device__ inline float gelu(float x) {
  return x * 0.5f * erfcf(x * -0.70710678f);
}
__device__ inline float gelu_tanh(float x) {
  return x * sigmoid(1.5957691f * x * (1 + 0.044715f * x * x));
}

__device__ inline float affine(float x, float scale, float bias) {
  return x * scale + bias;
}
__device__ inline float blend(float a, float alpha, float b, float beta) {
  return a * alpha + b * beta;
}
__device__ inline float batch_norm(float x, float scale, float bias, float mean,
                                   float variance, float epsilon) {
  return (x - mean) * (scale / sqrtf(variance + epsilon)) + bias;
}

} // namespace op
