/* Between elements of 1, 2 or 4 bytes in memory and the low bits of a vector's lanes. */
#pragma once
#include "simd/bytes.h"

typedef uint16_t ShortLanes __attribute__((vector_size(LANES * 2)));

/* Reads `count` elements, at most LANES, and no more. */
INLINE Ints load_narrow(const void *source, int64_t count, int64_t size) {
    if (size == 1) return load_bytes(source, count, false);
    if (size == 4) return (Ints)load_some(source, count);
#if defined(USE_AVX512)
    return (Ints)_mm512_cvtepu16_epi32(
        _mm256_maskz_loadu_epi16((__mmask16)((1u << count) - 1), source));
#else
    ShortLanes shorts = {0};
    if (count == LANES) memcpy(&shorts, source, sizeof shorts);
    else memcpy(&shorts, source, (size_t)count % LANES * 2);
    return __builtin_convertvector(shorts, Ints);
#endif
}

INLINE void store_shorts(void *target, Ints v, int64_t count) {
#if defined(USE_AVX512)
    _mm256_mask_storeu_epi16(target, (__mmask16)((1u << count) - 1),
                             _mm512_cvtepi32_epi16((__m512i)v));
#else
    ShortLanes shorts = __builtin_convertvector(v, ShortLanes);
    if (count == LANES) memcpy(target, &shorts, sizeof shorts);
    else memcpy(target, &shorts, (size_t)count % LANES * 2);
#endif
}

INLINE void store_narrow(void *target, Ints v, int64_t count, int64_t size) {
    if (size == 1) store_bytes(target, v, count);
    else if (size == 2) store_shorts(target, v, count);
    else store_some(target, (Vector)v, count);
}
