// Pooling and resizing.
#pragma once

#include "threads.cuh"

struct Window {
  Index size, kernel, stride, dilation, before, after, output;

  __device__ Index source(Index position, Index tap) const {
    return position * stride + tap * dilation - before;
  }
  __device__ bool is_inside(Index source) const {
    return 0 <= source && source < size;
  }

  // The taps that an average divides by. Under ceil_mode, some lie past the
  // padding.
  __device__ Index taps(Index position, bool with_padding) const {
    Index count = 0;
    for (Index tap = 0; tap < kernel; ++tap) {
      const Index at = source(position, tap);
      count += with_padding ? at < size + after : is_inside(at);
    }
    return count;
  }
};

// Tensors are [outer, depth, height, width, inner]. The channels are in `outer`
// or are `inner`.
template <class T> struct Pool {
  const T *input;
  T *output;
  Index count, inner;
  Window depth, height, width;
};

template <class Fold, class T>
__device__ float fold_window(const Pool<T> &a, const T *image, Index z, Index y,
                             Index x) {
  float total = Fold::template start<float>();
  for (Index i = 0; i < a.depth.kernel; ++i) {
    const Index plane = a.depth.source(z, i);
    for (Index j = 0; j < a.height.kernel && a.depth.is_inside(plane); ++j) {
      const Index row = a.height.source(y, j);
      for (Index k = 0; k < a.width.kernel && a.height.is_inside(row); ++k) {
        const Index column = a.width.source(x, k);
        const Index pixel =
            (plane * a.height.size + row) * a.width.size + column;
        if (a.width.is_inside(column))
          total = Fold::join(total, wide(image[pixel * a.inner]));
      }
    }
  }
  return total;
}

template <class T, bool Average, bool WithPadding>
__device__ void pool(Pool<T> a) {
  const Index image_size =
      a.depth.size * a.height.size * a.width.size * a.inner;
  for (Index i : thread_items(a.count)) {
    const Index pixel = i / a.inner, row = pixel / a.width.output,
                plane = row / a.height.output;
    const Index x = pixel % a.width.output, y = row % a.height.output;
    const Index z = plane % a.depth.output;
    const T *image =
        a.input + plane / a.depth.output * image_size + i % a.inner;
    if constexpr (Average) {
      const Index taps = a.depth.taps(z, WithPadding) *
                         a.height.taps(y, WithPadding) *
                         a.width.taps(x, WithPadding);
      a.output[i] = as<T>(fold_window<Sum>(a, image, z, y, x) / taps);
    } else {
      a.output[i] = as<T>(fold_window<Maximum>(a, image, z, y, x));
    }
  }
}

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
