// Kernels whose elements are positions, or are found by them.
#pragma once

#include "threads.cuh"

template <class T> struct Sequence {
  T *output;
  Index count, start, step;
};

template <class T> __device__ void sequence(Sequence<T> a) {
  follow_earlier_kernels();
  for (Index i : thread_items(a.count))
    a.output[i] = as<T>(a.start + i * a.step);
}

// points[o, c, i] stands for table[o, *indices[o, c, i], i]. Both are dense.
template <class T, class I, int Axes> struct Lookup {
  T *table;
  const I *indices;
  T *points;
  Index outer, count, inner, sizes[Axes], index_strides[4];
  Fault fault;

  // Null, with the fault raised, if an index is out of range.
  __device__ T *in_table(Index point) const {
    const Index row = point / inner, i = point - row * inner;
    const Index o = row / count, c = row - o * count;
    const I *tuple = indices + o * index_strides[0] + c * index_strides[1] +
                     i * index_strides[2];
    Index place = o;
#pragma unroll
    for (int axis = 0; axis < Axes; ++axis) {
      const Index wanted = tuple[axis * index_strides[3]];
      const Index index = wanted < 0 ? wanted + sizes[axis] : wanted;
      if (index < 0 || index >= sizes[axis]) {
        fault.raise();
        return nullptr;
      }
      place = place * sizes[axis] + index;
    }
    return table + place * inner + i;
  }
};

// A pack's elements share their indices.
template <class T, class I, int Axes, int Lanes>
__device__ void gather(Lookup<T, I, Axes> a) {
  follow_earlier_kernels();
  for (Index pack : thread_items(a.outer * a.count * a.inner / Lanes)) {
    const T *source = a.in_table(pack * Lanes);
    store_pack(a.points + pack * Lanes,
               source ? load_pack<Lanes>(source) : Pack<T, Lanes>{});
  }
}

template <class T, class I, int Axes>
__device__ void scatter(Lookup<T, I, Axes> a) {
  follow_earlier_kernels();
  for (Index point : thread_items(a.outer * a.count * a.inner))
    if (T *target = a.in_table(point))
      *target = a.points[point];
}

template <class T, class I, int Axes, class Fold>
__device__ void fold_into(Lookup<T, I, Axes> a) {
  follow_earlier_kernels();
  for (Index line : thread_items(a.outer * a.inner))
    for (Index c = 0; c < a.count; ++c) {
      const Index point =
          (line / a.inner * a.count + c) * a.inner + line % a.inner;
      if (T *target = a.in_table(point))
        *target = as<T>(Fold::join(wide(*target), wide(a.points[point])));
    }
}
