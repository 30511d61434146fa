// Sharing work among threads. Grids and blocks have one axis, and a block is
// whole warps.
#pragma once

#include "numbers.cuh"

constexpr int WARP = 32;
constexpr unsigned ALL_LANES = 0xffffffffu;

__device__ inline int lane() { return threadIdx.x % WARP; }
__device__ inline int warp() { return threadIdx.x / WARP; }

__device__ constexpr int power_of_two_from(int least) {
  return least > 1 ? 2 * power_of_two_from((least + 1) / 2) : 1;
}

__device__ inline Index thread_number() {
  return Index(blockIdx.x) * blockDim.x + threadIdx.x;
}

// For an early kernel that reads nothing ahead. Its launch overlaps the kernel
// before it, and the next one's overlaps this.
__device__ inline void follow_earlier_kernels() {
  wait_for_earlier_kernels();
  let_next_kernel_start();
}

// first, first + step, ... below stop, for a range-based loop.
struct Steps {
  Index at, stop, step;

  __device__ Steps begin() const { return *this; }
  __device__ Index end() const { return stop; }
  __device__ bool operator!=(Index limit) const { return at < limit; }
  __device__ void operator++() { at += step; }
  __device__ Index operator*() const { return at; }
};

// This thread's share of items that the whole grid divides.
__device__ inline Steps thread_items(Index count) {
  return {thread_number(), count, Index(gridDim.x) * blockDim.x};
}

// This block's share of items that each take a whole block.
__device__ inline Steps block_items(Index count) {
  return {blockIdx.x, count, gridDim.x};
}

// This thread's share of items that its block divides.
__device__ inline Steps items_in_block(Index count) {
  return {threadIdx.x, count, blockDim.x};
}

struct Sum {
  template <class T> __device__ static T start() { return 0; }
  template <class T> __device__ static T join(T a, T b) { return a + b; }
};

struct Product {
  template <class T> __device__ static T start() { return 1; }
  template <class T> __device__ static T join(T a, T b) { return a * b; }
};

__device__ inline float lowest(float) { return -infinity(); }
__device__ inline int lowest(int) { return -0x7fffffff - 1; }
__device__ inline Index lowest(Index) { return -0x7fffffffffffffff - 1; }

struct Maximum {
  template <class T> __device__ static T start() { return lowest(T{}); }
  template <class T> __device__ static T join(T a, T b) { return larger(a, b); }
};

struct Minimum {
  template <class T> __device__ static T start() { return -(lowest(T{}) + 1); }
  template <class T> __device__ static T join(T a, T b) {
    return smaller(a, b);
  }
};

// Every lane must call it, and gets the result.
template <class Fold, class T> __device__ T across_warp(T x) {
#pragma unroll
  for (int distance = WARP / 2; distance; distance /= 2)
    x = Fold::join(x, __shfl_xor_sync(ALL_LANES, x, distance));
  return x;
}

// Every thread of the block must call it, and gets the result.
template <class Fold, class T> __device__ T across_block(T x) {
  __shared__ T of_warps[WARP];
  x = across_warp<Fold>(x);
  if (blockDim.x == WARP)
    return x;
  __syncthreads(); // the previous call's readers are done
  if (lane() == 0)
    of_warps[warp()] = x;
  __syncthreads();
  const bool is_warp = lane() < blockDim.x / WARP;
  return across_warp<Fold>(is_warp ? of_warps[lane()]
                                   : Fold::template start<T>());
}

// Over the lanes whose numbers differ only in the bits from `From` up to, but
// without, `To`.
template <int From, int To> __device__ float lane_sum(float x) {
  UNROLLED for (int bit = From; bit < To; bit *= 2) x +=
      __shfl_xor_sync(ALL_LANES, x, bit);
  return x;
}

// It passes over a NaN.
template <int From, int To> __device__ float lane_max(float x) {
  UNROLLED for (int bit = From; bit < To; bit *= 2) x =
      fmaxf(x, __shfl_xor_sync(ALL_LANES, x, bit));
  return x;
}

// Over a block of `Warps` warps, with one barrier. So each call in a kernel
// needs cells of its own.
template <int Warps> __device__ float block_sum(float x, float *cells) {
  x = lane_sum<1, WARP>(x);
  if (lane() == 0)
    cells[warp()] = x;
  __syncthreads();
  float total = 0;
  UNROLLED for (int w = 0; w < Warps; ++w) total += cells[w];
  return total;
}
