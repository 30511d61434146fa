/* Sums across the lanes of many vectors at once. Most steps stay within four adjacent lanes, where
 * shuffles are cheap. */
#pragma once
#include "simd/vector.h"

/* In each four lanes: the sums of the two pairs of `a` there, and then those of `b`. */
INLINE Vector add_adjacent_lanes(Vector a, Vector b) {
#if LANES == 16
    return SHUFFLE(a, b, 0, 2, 16, 18, 4, 6, 20, 22, 8, 10, 24, 26, 12, 14, 28, 30) +
           SHUFFLE(a, b, 1, 3, 17, 19, 5, 7, 21, 23, 9, 11, 25, 27, 13, 15, 29, 31);
#elif LANES == 8
    return SHUFFLE(a, b, 0, 2, 8, 10, 4, 6, 12, 14) + SHUFFLE(a, b, 1, 3, 9, 11, 5, 7, 13, 15);
#else
    return SHUFFLE(a, b, 0, 2, 4, 6) + SHUFFLE(a, b, 1, 3, 5, 7);
#endif
}

/* Lanes i, i + 4 and so on of the result add up to the sum of `v[i]`. */
INLINE Vector fold_four(const Vector v[4]) {
    return add_adjacent_lanes(add_adjacent_lanes(v[0], v[1]), add_adjacent_lanes(v[2], v[3]));
}

#if LANES == 16
INLINE Vector add_adjacent_fours(Vector a, Vector b) {
    return SHUFFLE(a, b, 0, 1, 2, 3, 8, 9, 10, 11, 16, 17, 18, 19, 24, 25, 26, 27) +
           SHUFFLE(a, b, 4, 5, 6, 7, 12, 13, 14, 15, 20, 21, 22, 23, 28, 29, 30, 31);
}
#endif

/* Lane i is the sum of the i-th of LANES vectors, which were folded four at a time. */
INLINE Vector sums_of_folded(const Vector v[LANES / 4]) {
#if LANES == 16
    return add_adjacent_fours(add_adjacent_fours(v[0], v[1]), add_adjacent_fours(v[2], v[3]));
#elif LANES == 8
    return SHUFFLE(v[0], v[1], 0, 1, 2, 3, 8, 9, 10, 11) +
           SHUFFLE(v[0], v[1], 4, 5, 6, 7, 12, 13, 14, 15);
#else
    return v[0];
#endif
}
