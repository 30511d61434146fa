// Storing every element of a source. Copies and fills are cases of it.
#pragma once

#include "source.cuh"

template <class T, int Rank> struct Map {
  Strided<T, Rank> output;
  Axes<Rank> sizes;
  Index count;
};

// A thread has one pack.
template <class T, int Rank, int Lanes, class Source>
__device__ void map(Map<T, Rank> a, Source source) {
  follow_earlier_kernels();
  const Index first = thread_number() * Lanes;
  if (first >= a.count)
    return;
  const Axes<Rank> place = locate<Rank>(first, a.count, a.sizes);
  store_pack(a.output.at(place), source(place));
}

// The source is adjacent along the last axis but one, and the output along the
// last. A block turns a square of those two in shared memory.
template <class T, int Rank, int Warps, class Source>
__device__ void map_in_squares(Map<T, Rank> a, Source source) {
  __shared__ T square[WARP][WARP + 1];
  follow_earlier_kernels();
  const Index rows = a.sizes.of[Rank - 2], columns = a.sizes.of[Rank - 1];
  Axes<Rank> squares = a.sizes;
  UNROLLED for (int axis = Rank - 2; axis < Rank; ++axis)
    squares.of[axis] = (squares.of[axis] + WARP - 1) / WARP;
  Axes<Rank> place = divided<Rank>(blockIdx.x, squares);
  Index &row = place.of[Rank - 2], &column = place.of[Rank - 1];
  const Index top = row * WARP, left = column * WARP;

  T elements[WARP / Warps];
  row = min(top + lane(), rows - 1);
  UNROLLED for (int i = 0; i < WARP / Warps; ++i) {
    column = min(left + warp() + i * Warps, columns - 1);
    elements[i] = source(place).lanes[0];
  }
  UNROLLED for (int i = 0; i < WARP / Warps; ++i)
    square[lane()][warp() + i * Warps] = elements[i];
  __syncthreads();
  column = left + lane();
  UNROLLED for (int i = 0; i < WARP / Warps; ++i) {
    row = top + warp() + i * Warps;
    if (row < rows && column < columns)
      *a.output.at(place) = square[row - top][lane()];
  }
}
