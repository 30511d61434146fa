// Softmax and the norms. A block takes one dense row at a time.
#pragma once

#include "threads.cuh"

template <class T> struct Softmax {
  const T *input;
  T *output;
  Index rows, width;
};

template <class T, bool Logarithm> __device__ void softmax(Softmax<T> a) {
  for (Index row : block_items(a.rows)) {
    const T *x = a.input + row * a.width;
    float peak = -infinity();
    for (Index i : items_in_block(a.width))
      peak = larger(peak, wide(x[i]));
    peak = across_block<Maximum>(peak);

    // The peak's weight of 1 is summed apart, where it cannot swallow the small
    // ones.
    float peaks = 0, others = 0;
    for (Index i : items_in_block(a.width)) {
      const float below = wide(x[i]) - peak;
      peaks += below == 0;
      others += below == 0 ? 0 : expf(below);
    }
    const float excess =
        across_block<Sum>(others) + (across_block<Sum>(peaks) - 1);

    const float term = Logarithm ? log1pf(excess) : 1 / (1 + excess);
    for (Index i : items_in_block(a.width)) {
      const float below = wide(x[i]) - peak;
      a.output[row * a.width + i] =
          as<T>(Logarithm ? below - term : expf(below) * term);
    }
  }
}

// It normalizes input + skip + shift. All but the input and the output may be
// null.
template <class T, class Weight> struct Normalize {
  const T *input, *skip;
  const Weight *shift, *scale, *bias;
  T *sum, *output;
  Index rows, width;
  float epsilon;

  __device__ float element(Index row, Index i) const {
    float x = wide(input[row * width + i]);
    if (skip)
      x += wide(skip[row * width + i]);
    return shift ? x + wide(shift[i]) : x;
  }
};

template <class T, class Weight>
__device__ float row_mean(const Normalize<T, Weight> &a, Index row) {
  float total = 0;
  for (Index i : items_in_block(a.width))
    total += a.element(row, i);
  return across_block<Sum>(total) / a.width;
}

template <class T, class Weight, bool Centre>
__device__ void normalize(Normalize<T, Weight> a) {
  for (Index row : block_items(a.rows)) {
    const float mean = Centre ? row_mean(a, row) : 0;
    float squares = 0;
    for (Index i : items_in_block(a.width)) {
      const float deviation = a.element(row, i) - mean;
      squares += deviation * deviation;
    }
    const float factor =
        1 / sqrtf(across_block<Sum>(squares) / a.width + a.epsilon);
    for (Index i : items_in_block(a.width)) {
      const float x = a.element(row, i);
      float y = (x - mean) * factor;
      if (a.scale)
        y *= wide(a.scale[i]);
      if (a.bias)
        y += wide(a.bias[i]);
      if (a.sum)
        a.sum[row * a.width + i] = as<T>(x);
      a.output[row * a.width + i] = as<T>(y);
    }
  }
}
