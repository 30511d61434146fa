// Folding the middle axis of a dense [outer, length, inner] tensor.
#pragma once

#include "formulas.cuh"
#include "threads.cuh"

template <class Fold> struct Plain : Fold {
  template <class T> __device__ static T take(T x) { return x; }
  template <class T> __device__ static T finish(T total, Index) {
    return total;
  }
};

struct Mean : Plain<Sum> {
  __device__ static float finish(float total, Index length) {
    return total / length;
  }
};

struct NormL1 : Plain<Sum> {
  template <class T> __device__ static T take(T x) { return op::absolute(x); }
};

struct SumOfSquares : Plain<Sum> {
  template <class T> __device__ static T take(T x) { return x * x; }
};

template <class T, class Result = T> struct Reduce {
  const T *input;
  Result *output;
  Index outer, length, inner;

  __device__ Wide<T> element(Index result, Index i) const {
    return wide(input[(result / inner * length + i) * inner + result % inner]);
  }
};

template <class Rule, class T, class Result>
__device__ Wide<T> fold(const Reduce<T, Result> &a, Index result, Steps part) {
  Wide<T> total = Rule::template start<Wide<T>>();
  for (Index i : part)
    total = Rule::join(total, Rule::take(a.element(result, i)));
  return total;
}

template <class T, class Result, class Rule>
__device__ void reduce_by_block(Reduce<T, Result> a) {
  for (Index result : block_items(a.outer * a.inner)) {
    const Wide<T> total =
        across_block<Rule>(fold<Rule>(a, result, items_in_block(a.length)));
    if (threadIdx.x == 0)
      a.output[result] = as<Result>(Rule::finish(total, a.length));
  }
}

template <class T, class Result, class Rule>
__device__ void reduce_by_thread(Reduce<T, Result> a) {
  for (Index result : thread_items(a.outer * a.inner))
    a.output[result] = as<Result>(
        Rule::finish(fold<Rule>(a, result, {0, a.length, 1}), a.length));
}

// For long columns of floats. A block takes two adjacent packs of each row,
// which is as much as the cache moves at once.
template <class T, class Result, class Rule, int Lanes, int Warps>
__device__ void reduce_columns(Reduce<T, Result> a) {
  __shared__ float of_warps[Warps][2 * Lanes];
  follow_earlier_kernels();
  const Index strips = (a.inner + 2 * Lanes - 1) / (2 * Lanes);
  const Index outer = blockIdx.x / strips,
              left = blockIdx.x % strips * 2 * Lanes;
  const Index column = min(left + lane() % 2 * Lanes, a.inner - Lanes);
  const T *top = a.input + outer * a.length * a.inner + column;

  float totals[Lanes];
  UNROLLED for (float &total : totals)
    total = Rule::template start<float>();
#pragma unroll 4
  for (Index row = threadIdx.x / 2; row < a.length; row += Warps * WARP / 2) {
    const Pack<T, Lanes> x = load_pack<Lanes>(top + row * a.inner);
    UNROLLED for (int e = 0; e < Lanes; ++e)
      totals[e] = Rule::join(totals[e], Rule::take(wide(x.lanes[e])));
  }
  UNROLLED for (int e = 0; e < Lanes; ++e) {
    UNROLLED for (int bit = 2; bit < WARP; bit *= 2)
      totals[e] =
          Rule::join(totals[e], __shfl_xor_sync(ALL_LANES, totals[e], bit));
    if (lane() < 2)
      of_warps[warp()][lane() * Lanes + e] = totals[e];
  }
  __syncthreads();
  if (threadIdx.x < 2 * Lanes && left + threadIdx.x < a.inner) {
    float total = of_warps[0][threadIdx.x];
    UNROLLED for (int w = 1; w < Warps; ++w)
      total = Rule::join(total, of_warps[w][threadIdx.x]);
    a.output[outer * a.inner + left + threadIdx.x] =
        as<Result>(Rule::finish(total, a.length));
  }
}

// The position of the Maximum or Minimum. `Tie` chooses among equals, and a NaN
// beats all else.
template <class T, class Extreme, class Tie>
__device__ void find_extreme(Reduce<T, Index> a) {
  for (Index result : block_items(a.outer * a.inner)) {
    Wide<T> best = Extreme::template start<Wide<T>>();
    for (Index i : items_in_block(a.length))
      best = Extreme::join(best, a.element(result, i));
    best = across_block<Extreme>(best);
    Index position = Tie::template start<Index>();
    for (Index i : items_in_block(a.length)) {
      const Wide<T> x = a.element(result, i);
      if (x == best || x != x)
        position = Tie::join(position, i);
    }
    position = across_block<Tie>(position);
    if (threadIdx.x == 0)
      a.output[result] = position;
  }
}

template <class T, bool Exclusive, bool Reverse>
__device__ void running_sum(Reduce<T> a) {
  for (Index line : thread_items(a.outer * a.inner)) {
    Wide<T> total = 0;
    for (Index step = 0; step < a.length; ++step) {
      const Index i = Reverse ? a.length - 1 - step : step;
      const Wide<T> next = total + a.element(line, i);
      const Index at =
          (line / a.inner * a.length + i) * a.inner + line % a.inner;
      a.output[at] = as<T>(Exclusive ? total : next);
      total = next;
    }
  }
}
