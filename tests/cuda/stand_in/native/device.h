// What CUDA C has built in, for a host compiler. It needs no standard header,
// which keeps it fast.
#pragma once

#define __device__
#define __global__
#define __shared__ static // one block runs at a time

struct Coordinate {
  unsigned x;
};

extern "C" {
extern Coordinate threadIdx, blockIdx, blockDim, gridDim;
void __syncthreads();
unsigned long long exchange_in_warp(unsigned long long value, int source_lane);

float acosf(float), acoshf(float), asinf(float), asinhf(float), atanf(float),
    atanhf(float);
float cosf(float), coshf(float), sinf(float), sinhf(float), tanf(float),
    tanhf(float);
float expf(float), expm1f(float), logf(float), log1pf(float), erff(float),
    erfcf(float);
float ceilf(float), floorf(float), rintf(float), fabsf(float), sqrtf(float);
float fmaxf(float, float), fmodf(float, float), powf(float, float);
}

inline float __uint_as_float(unsigned bits) {
  return __builtin_bit_cast(float, bits);
}
inline unsigned __float_as_uint(float value) {
  return __builtin_bit_cast(unsigned, value);
}

template <class T> T __shfl_sync(unsigned, T value, int source_lane) {
  unsigned long long word = 0;
  __builtin_memcpy(&word, &value, sizeof value);
  word = exchange_in_warp(word, source_lane);
  __builtin_memcpy(&value, &word, sizeof value);
  return value;
}

template <class T> T __shfl_xor_sync(unsigned lanes, T value, int distance) {
  return __shfl_sync(lanes, value, threadIdx.x % 32 ^ distance);
}
