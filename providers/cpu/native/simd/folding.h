/* Sums and maxima across the lanes of many vectors at once. Most steps stay within four adjacent
 * lanes, where shuffles are cheap. */
#pragma once
#include "simd/vector.h"

typedef struct {
    Vector even, odd;
} Dealt;

/* In each four lanes of either result: two lanes of `a` from there, and then two of `b`. */
INLINE Dealt deal_lanes(Vector a, Vector b) {
#if LANES == 16
    return (Dealt){SHUFFLE(a, b, 0, 2, 16, 18, 4, 6, 20, 22, 8, 10, 24, 26, 12, 14, 28, 30),
                   SHUFFLE(a, b, 1, 3, 17, 19, 5, 7, 21, 23, 9, 11, 25, 27, 13, 15, 29, 31)};
#elif LANES == 8
    return (Dealt){SHUFFLE(a, b, 0, 2, 8, 10, 4, 6, 12, 14),
                   SHUFFLE(a, b, 1, 3, 9, 11, 5, 7, 13, 15)};
#else
    return (Dealt){SHUFFLE(a, b, 0, 2, 4, 6), SHUFFLE(a, b, 1, 3, 5, 7)};
#endif
}

/* The even and the odd fours of lanes, of `a` and then of `b`. */
INLINE Dealt deal_fours(Vector a, Vector b) {
#if LANES == 16
    return (Dealt){SHUFFLE(a, b, 0, 1, 2, 3, 8, 9, 10, 11, 16, 17, 18, 19, 24, 25, 26, 27),
                   SHUFFLE(a, b, 4, 5, 6, 7, 12, 13, 14, 15, 20, 21, 22, 23, 28, 29, 30, 31)};
#elif LANES == 8
    return (Dealt){SHUFFLE(a, b, 0, 1, 2, 3, 8, 9, 10, 11),
                   SHUFFLE(a, b, 4, 5, 6, 7, 12, 13, 14, 15)};
#else
    return (Dealt){a, b};
#endif
}

/* Of numbers with no sign. As bits, a NaN is the largest. */
INLINE Vector larger_magnitude(Vector a, Vector b) {
#if defined(USE_AVX512)
    return (Vector)_mm512_max_epi32((__m512i)a, (__m512i)b);
#elif defined(USE_AVX2)
    return (Vector)_mm256_max_epi32((__m256i)a, (__m256i)b);
#else
    return choose((Ints)a > (Ints)b, a, b);
#endif
}

INLINE Vector sum_of(Dealt dealt) { return dealt.even + dealt.odd; }
INLINE Vector larger_of(Dealt dealt) { return larger_magnitude(dealt.even, dealt.odd); }

/* Lanes i, i + 4 and so on of the result add up to the sum of `v[i]`. */
INLINE Vector fold_four(const Vector v[4]) {
    return sum_of(deal_lanes(sum_of(deal_lanes(v[0], v[1])), sum_of(deal_lanes(v[2], v[3]))));
}

/* Lane i is the sum of the i-th of LANES vectors, which were folded four at a time. */
INLINE Vector sums_of_folded(const Vector v[LANES / 4]) {
#if LANES == 16
    return sum_of(deal_fours(sum_of(deal_fours(v[0], v[1])), sum_of(deal_fours(v[2], v[3]))));
#elif LANES == 8
    return sum_of(deal_fours(v[0], v[1]));
#else
    return v[0];
#endif
}

/* In these two, lane i has the result for `v[i]`. */
INLINE Vector sums_of_four(const Vector v[4]) {
    Vector sums = fold_four(v);
    for (int left = LANES; left > 4; left /= 2) sums = sum_of(deal_fours(sums, sums));
    return sums;
}

INLINE Vector largest_magnitudes_of_four(const Vector v[4]) {
    Vector peaks =
        larger_of(deal_lanes(larger_of(deal_lanes(v[0], v[1])), larger_of(deal_lanes(v[2], v[3]))));
    for (int left = LANES; left > 4; left /= 2) peaks = larger_of(deal_fours(peaks, peaks));
    return peaks;
}
