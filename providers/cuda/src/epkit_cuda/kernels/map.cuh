// One formula applied to every element of strided tensors. Copies and fills are
// cases of it.
#pragma once

#include "formulas.cuh"
#include "threads.cuh"

template <int Rank> struct Axes {
  Index of[Rank];
};

template <class T, int Rank> struct Strided {
  T *data;
  Index strides[Rank];

  __device__ T *at(const Axes<Rank> &place) const {
    Index offset = 0;
#pragma unroll
    for (int axis = 0; axis < Rank; ++axis)
      offset += place.of[axis] * strides[axis];
    return data + offset;
  }
};

// The coordinates of the element that comes `index`-th when the last axis runs
// fastest.
template <int Rank>
__device__ Axes<Rank> locate(Index index, const Axes<Rank> &sizes) {
  Axes<Rank> place;
#pragma unroll
  for (int axis = Rank - 1; axis > 0; --axis) {
    const Index outer = index / sizes.of[axis];
    place.of[axis] = index - outer * sizes.of[axis];
    index = outer;
  }
  place.of[0] = index;
  return place;
}

// With several lanes, the last stride is 1, or else 0.
template <int Lanes, class T, int Rank>
__device__ Pack<T, Lanes> load_lanes(const Strided<T, Rank> &x,
                                     const Axes<Rank> &place) {
  if (Lanes == 1 || x.strides[Rank - 1] != 0)
    return load_pack<Lanes>(x.at(place));
  const T only = *x.at(place);
  Pack<T, Lanes> repeated;
#pragma unroll
  for (int i = 0; i < Lanes; ++i)
    repeated.lanes[i] = only;
  return repeated;
}

template <class Out, int Lanes, class Formula, class... In>
__device__ Pack<Out, Lanes> apply_to_lanes(Formula formula,
                                           Pack<In, Lanes>... operands) {
  Pack<Out, Lanes> result;
#pragma unroll
  for (int i = 0; i < Lanes; ++i)
    result.lanes[i] = formula(operands.lanes[i]...);
  return result;
}

template <int Lanes, int Rank, class Formula, class Out, class... In>
__device__ void map(Index packs, Axes<Rank> sizes, Formula formula,
                    Strided<Out, Rank> output, Strided<In, Rank>... inputs) {
  for (Index pack : thread_items(packs)) {
    const Axes<Rank> place = locate(pack * Lanes, sizes);
    *reinterpret_cast<Pack<Out, Lanes> *>(output.at(place)) =
        apply_to_lanes<Out, Lanes>(formula,
                                   load_lanes<Lanes>(inputs, place)...);
  }
}
