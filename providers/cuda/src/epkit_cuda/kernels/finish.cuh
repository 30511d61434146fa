// A product's epilogue, for the rare sizes at which cuBLASLt has no algorithm.
// All that varies is an argument, so a program needs it compiled only once.
#pragma once

#include "threads.cuh"

enum Activation { IDENTITY, RELU, GELU_TANH };

template <class T> struct Finish {
  T *output;
  const T *bias, *residual;
  Index rows, columns, pitch, has_bias, residual_pitch, activation;
};

template <class T> __device__ void finish(Finish<T> a) {
  for (Index i : thread_items(a.rows * a.columns)) {
    const Index row = i / a.columns, column = i - row * a.columns;
    T &result = a.output[row * a.pitch + column];
    float x = wide(result);
    if (a.has_bias)
      x += wide(a.bias[column]);
    if (a.residual_pitch)
      x += wide(a.residual[row * a.residual_pitch + column]);
    if (a.activation == RELU)
      x = larger(x, 0.0f);
    if (a.activation == GELU_TANH)
      x /= 1 + expf(-1.59576912f * x * (1 + 0.044715f * x * x));
    result = as<T>(x);
  }
}
