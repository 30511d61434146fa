// Resizing.
#pragma once

#include "threads.cuh"

// Resizes the middle axis of [outer, size, inner] to `length`. Output i lies at
// (i * slope + offset) / divisor, which integers keep exact at wholes and
// halves.
template <class T> struct Resize {
  const T *input;
  T *output;
  Index count, size, length, inner, slope, offset, divisor;
};

template <class T, bool Linear> __device__ void resize_axis(Resize<T> a) {
  for (Index i : thread_items(a.count)) {
    const Index row = i / a.inner, exact = row % a.length * a.slope + a.offset;
    const Index place =
        smaller(larger(exact, Index(0)), (a.size - 1) * a.divisor);
    const Index whole = place / a.divisor, part = place % a.divisor;
    const T *below =
        a.input + (row / a.length * a.size + whole) * a.inner + i % a.inner;
    a.output[i] = *below;
    if constexpr (Linear) {
      const float weight = float(part) / a.divisor;
      if (part)
        a.output[i] =
            as<T>(wide(*below) * (1 - weight) + wide(below[a.inner]) * weight);
    }
  }
}

// A triangle or Keys' cubic, stretched by wide / narrow to `reach` taps a side.
struct Filter {
  Index wide, narrow, reach;
  float cubic_coefficient;
  bool drops_outside;

  template <bool Cubic> __device__ float weight(float distance) const {
    const float d = fabsf(distance * narrow / wide), a = cubic_coefficient;
    if (!Cubic)
      return d < 1 ? 1 - d : 0;
    const float rest =
        d <= 1 ? ((a + 2) * d - 1) * d - 1 : a * (d - 2) * (d - 2);
    return d < 2 ? (d - 1) * rest : 0;
  }
};

struct Blend {
  float sum = 0, weight = 0;

  __device__ void add(float x, float its_weight) {
    sum += x * its_weight;
    weight += its_weight;
  }
};

template <class T, bool Cubic>
__device__ void filter_axis(Resize<T> a, Filter filter) {
  for (Index i : thread_items(a.count)) {
    const Index row = i / a.inner, exact = row % a.length * a.slope + a.offset;
    const Index part = (exact % a.divisor + a.divisor) % a.divisor;
    const Index whole = (exact - part) / a.divisor;
    const T *line = a.input + row / a.length * a.size * a.inner + i % a.inner;
    Blend all, inside;
    for (Index tap = 1 - filter.reach; tap <= filter.reach; ++tap) {
      const float weight = filter.weight<Cubic>(tap - float(part) / a.divisor);
      const Index at = smaller(larger(whole + tap, Index(0)), a.size - 1);
      if (weight == 0) // it must not bring in a NaN
        continue;
      all.add(wide(line[at * a.inner]), weight);
      if (at == whole + tap)
        inside.add(wide(line[at * a.inner]), weight);
    }
    const Blend blend =
        filter.drops_outside && inside.weight != 0 ? inside : all;
    a.output[i] = as<T>(blend.sum / blend.weight);
  }
}
