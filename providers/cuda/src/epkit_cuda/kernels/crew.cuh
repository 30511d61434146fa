// Blocks that pass numbers to each other within one launch.
//
// A block that waits for one which has not started could wait for ever, since
// it may hold the very place that the other needs. So the blocks take a roll
// call: those that answer are running, and share all the work among them.
#pragma once

#include "threads.cuh"

// Both are zero before the launch.
struct Roll {
  int arrived, size;
};

struct Crew {
  int rank, size;

  __device__ bool has_this_block() const { return rank < size; }
};

// Every thread of the block must call it.
__device__ inline Crew call_roll(Roll *roll) {
  constexpr int PATIENCE = 32; // in trips to L2, so about 10 microseconds
  __shared__ Crew crew;
  if (threadIdx.x == 0) {
    volatile Roll *const seen = roll;
    const int rank = atomicAdd(&roll->arrived, 1);
    int size = 0;
    if (rank == 0) {
      for (int i = 0; i < PATIENCE && size < int(gridDim.x); ++i)
        size = seen->arrived;
      seen->size = size;
    }
    while (size == 0)
      size = seen->size;
    crew = {rank, size};
  }
  __syncthreads();
  return crew;
}

// A float and the turn for which it is meant. They travel in one word, so a
// reader that sees the turn has the float too, and nobody needs a fence.
using Letter = unsigned long long;

__device__ inline void post(Letter *box, float value, unsigned turn) {
  *static_cast<volatile Letter *>(box) =
      Letter(turn) << 32 | __float_as_uint(value);
}

// Waits for `count` letters, and fills `values` with them and then with zeros.
// Every thread of the block must call it.
template <int Threads, int Room>
__device__ void collect(const volatile Letter *boxes, int count, unsigned turn,
                        float (&values)[Room]) {
  constexpr int EACH = (Room + Threads - 1) / Threads;
  __syncthreads(); // the last values have been read, and our own are posted
  Letter letters[EACH];
  for (bool is_whole = false; !is_whole;) {
  UNROLLED for (int i = 0; i < EACH; ++i) {
      const int at = i * Threads + threadIdx.x;
      letters[i] = at < count ? boxes[at] : Letter(turn) << 32;
    }
    is_whole = true;
    UNROLLED for (int i = 0; i < EACH; ++i)
      is_whole &= letters[i] >> 32 == turn;
  }
  UNROLLED for (int i = 0; i < EACH; ++i)
    if (const int at = i * Threads + threadIdx.x; at < Room)
      values[at] = __uint_as_float(unsigned(letters[i]));
  __syncthreads();
}
