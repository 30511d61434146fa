// Kernels whose elements are positions, or are found by them.
#pragma once

#include "threads.cuh"

template <class T> struct Sequence {
  T *output;
  Index count, start, step;
};

template <class T> __device__ void sequence(Sequence<T> a) {
  for (Index i : thread_items(a.count))
    a.output[i] = as<T>(a.start + i * a.step);
}

// The table is [outer, size, inner], and the output [outer, count, inner].
template <class T, class I> struct Gather {
  const T *table;
  const I *indices;
  T *output;
  Index outer, size, count, inner;
  Fault fault;
};

// With `EachElement`, the indices have the output's shape, rather than [count].
template <class T, class I, bool EachElement>
__device__ void gather(Gather<T, I> a) {
  for (Index i : thread_items(a.outer * a.count * a.inner)) {
    const Index row = i / a.inner,
                wanted = a.indices[EachElement ? i : row % a.count];
    const Index index = wanted < 0 ? wanted + a.size : wanted;
    const bool is_inside = 0 <= index && index < a.size;
    if (!is_inside)
      a.fault.raise();
    const Index first = row / a.count * a.size;
    a.output[i] =
        is_inside ? a.table[(first + index) * a.inner + i % a.inner] : T{};
  }
}

// Matrices, of which all outside the diagonals from `lowest` to `highest`
// becomes zero.
template <class T> struct Band {
  const T *input;
  T *output;
  Index count, rows, columns, lowest, highest;
};

template <class T> __device__ void keep_band(Band<T> a) {
  for (Index i : thread_items(a.count)) {
    const Index diagonal = i % a.columns - i / a.columns % a.rows;
    a.output[i] =
        a.lowest <= diagonal && diagonal <= a.highest ? a.input[i] : T{};
  }
}
