// A formula over strided tensors, which a kernel reads as if it were a tensor.
#pragma once

#include "formulas.cuh"
#include "threads.cuh"

template <int Rank> struct Axes {
  Index of[Rank];

  __device__ Axes with_last(Index last) const {
    Axes changed = *this;
    changed.of[Rank - 1] = last;
    return changed;
  }
};

template <class T, int Rank> struct Strided {
  T *data;
  Index strides[Rank];

  __device__ T *at(const Axes<Rank> &place) const {
    Index offset = 0;
    UNROLLED for (int axis = 0; axis < Rank; ++axis)
      offset += place.of[axis] * strides[axis];
    return data + offset;
  }
};

template <int Leading, class Number, int Rank>
__device__ Axes<Rank> divided(Number index, const Axes<Rank> &sizes) {
  Axes<Rank> place = {};
  UNROLLED for (int axis = Leading - 1; axis > 0; --axis) {
    const Number size = sizes.of[axis], outer = index / size;
    place.of[axis] = index - outer * size;
    index = outer;
  }
  place.of[0] = index;
  return place;
}

// The coordinates of the `index`-th of the `count` places that the leading axes
// have, of which the last runs fastest. Dividing in 32 bits is much cheaper.
template <int Leading, int Rank>
__device__ Axes<Rank> locate(Index index, Index count,
                             const Axes<Rank> &sizes) {
  return Leading == 1 || count >> 32 ? divided<Leading>(index, sizes)
                                     : divided<Leading>(unsigned(index), sizes);
}

template <class T, class From, int Lanes>
__device__ Pack<T, Lanes> converted(const Pack<From, Lanes> &x) {
  constexpr bool IS_NARROW = IS_SAME<T, Half> || IS_SAME<T, BFloat>;
  if constexpr (IS_SAME<T, From>) {
    return x;
  } else if constexpr (IS_NARROW && IS_SAME<From, float> && Lanes > 1) {
    Pack<Pair, Lanes / 2> pairs;
    UNROLLED for (int i = 0; i < Lanes / 2; ++i)
      pairs.lanes[i] = to_pair<T>(x.lanes[2 * i], x.lanes[2 * i + 1]);
    return __builtin_bit_cast(Pack<T, Lanes>, pairs);
  } else {
    Pack<T, Lanes> y;
    UNROLLED for (int i = 0; i < Lanes; ++i)
      y.lanes[i] = as<T>(wide(x.lanes[i]));
    return y;
  }
}

// With several lanes, the last stride is 1 or 0, and is compiled in.
template <int Lanes, class T, int Rank>
__device__ Pack<T, Lanes> load_lanes(const Strided<T, Rank> &x,
                                     const Axes<Rank> &place) {
  if (Lanes == 1 || x.strides[Rank - 1] != 0)
    return load_pack<Lanes>(x.at(place));
  const T only = *x.at(place);
  Pack<T, Lanes> repeated;
  UNROLLED for (int i = 0; i < Lanes; ++i)
    repeated.lanes[i] = only;
  return repeated;
}

template <int Lanes, class Formula, class... In>
__device__ auto applied(const Formula &formula, Pack<In, Lanes>... operands) {
  Pack<decltype(formula(In{}...)), Lanes> result;
  UNROLLED for (int i = 0; i < Lanes; ++i)
    result.lanes[i] = formula(operands.lanes[i]...);
  return result;
}

// A function from a place to the pack that starts there, along the last axis.
template <class T, int Lanes, class Formula, class... Inputs>
__device__ auto source(Formula formula, Inputs... inputs) {
  return [=](const auto &place) {
    return converted<T>(
        applied<Lanes>(formula, load_lanes<Lanes>(inputs, place)...));
  };
}
