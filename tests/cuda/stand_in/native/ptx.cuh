// Takes the place of the provider's header of this name, which holds assembly
// for the GPU.
#pragma once

#if defined(__aarch64__)
using HostHalf = __fp16;
#else
using HostHalf = _Float16;
#endif

inline float half_bits_to_float(unsigned short bits) {
  return __builtin_bit_cast(HostHalf, bits);
}

inline unsigned short float_to_half_bits(float value) {
  const HostHalf half = value;
  return __builtin_bit_cast(unsigned short, half);
}
