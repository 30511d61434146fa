/* A vector of doubles, as wide in bytes as a Vector. */
#pragma once
#include "simd/vector.h"

enum { DOUBLE_LANES = LANES / 2 };

typedef double Doubles __attribute__((vector_size(LANES * 4)));

INLINE Doubles load_doubles(const double *source, int64_t count) {
    return (Doubles)load_some((const float *)source, 2 * count);
}

INLINE void store_doubles(double *target, Doubles v, int64_t count) {
    store_some((float *)target, (Vector)v, 2 * count);
}

INLINE Doubles multiply_add_doubles(double a, Doubles b, Doubles c) {
#if defined(USE_AVX512)
    return _mm512_fmadd_pd(_mm512_set1_pd(a), b, c);
#elif defined(USE_AVX2)
    return _mm256_fmadd_pd(_mm256_set1_pd(a), b, c);
#elif defined(USE_NEON)
    return (Doubles)vfmaq_n_f64((float64x2_t)c, (float64x2_t)b, a);
#else
    return a * b + c;
#endif
}
