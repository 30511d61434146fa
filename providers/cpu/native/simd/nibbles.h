/* Sums of products of 4-bit levels and bytes from -127 to 127.
 *
 * Sixteen such products fit in 16 bits, so without a dot-product instruction a running sum is
 * kept as two shorts in each lane, which saves widening at every step. */
#pragma once
#include "simd/integers.h"

#if !defined(USE_VNNI) && (defined(USE_AVX512) || defined(USE_AVX2))
#define SUMS_IN_SHORTS
#endif

/* What a running sum begins as, if it is to end `start` higher. */
INLINE Ints begin_nibble_sums(int32_t start) {
#if defined(SUMS_IN_SHORTS)
    (void)start;
    return (Ints){0};
#else
    return start + (Ints){0};
#endif
}

/* Adds four products to each lane. A running sum takes this eight times at most. */
INLINE Ints add_nibble_products(Ints sums, UnsignedBytes levels, SignedBytes b) {
#if defined(SUMS_IN_SHORTS)
#if defined(USE_AVX512)
    Shorts pairs = (Shorts)_mm512_maddubs_epi16((__m512i)levels, (__m512i)b);
#else
    Shorts pairs = (Shorts)_mm256_maddubs_epi16((__m256i)levels, (__m256i)b);
#endif
    sums = (Ints)((Shorts)sums + pairs);
    __asm__(""
            : "+v"(sums)); /* or the compiler regroups the additions, and runs out of registers */
    return sums;
#else
    return add_small_products(sums, levels, b);
#endif
}

INLINE Ints end_nibble_sums(Ints sums, int32_t start) {
#if defined(SUMS_IN_SHORTS)
    return add_pair_products(start + (Ints){0}, (Shorts)sums, 1 + (Shorts){0});
#else
    (void)start;
    return sums;
#endif
}
