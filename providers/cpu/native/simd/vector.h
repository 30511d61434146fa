/* A vector of floats as wide as this build's instruction set. Arithmetic and comparisons are the
 * compiler's own; what those cannot say is here, and nowhere else. */
#pragma once
#include <string.h>

#include "runtime/run.h"

#if defined(__x86_64__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

/* Tests set LANES, to run a wide build's logic on a narrow machine. */
#if defined(LANES)
#elif defined(__AVX512F__)
#define LANES 16
#define USE_AVX512
#elif defined(__AVX2__)
#define LANES 8
#define USE_AVX2
#elif defined(__x86_64__)
#define LANES 4
#define USE_SSE
#elif defined(__aarch64__)
#define LANES 4
#define USE_NEON
#else
#define LANES 4
#endif

typedef float Vector __attribute__((vector_size(LANES * 4)));
typedef int32_t Ints __attribute__((vector_size(LANES * 4))); /* comparisons give -1 and 0 */
typedef uint32_t Bits __attribute__((vector_size(LANES * 4)));

INLINE Vector splat(float x) { return x - (Vector){0}; }

INLINE Vector load(const float *source) {
    Vector v;
    memcpy(&v, source, sizeof v);
    return v;
}

INLINE void store(float *target, Vector v) { memcpy(target, &v, sizeof v); }

INLINE Ints lane_numbers(void) {
    static const int32_t order[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    Ints lanes;
    memcpy(&lanes, order, sizeof lanes);
    return lanes;
}

/* True in the first `count` lanes. */
INLINE Ints first_lanes(int64_t count) { return lane_numbers() < (int32_t)count; }

/* Reads `count` floats, at most LANES, and not a byte more. The other lanes are zero. */
INLINE Vector load_some(const float *source, int64_t count) {
#if defined(USE_AVX512)
    return _mm512_maskz_loadu_ps((__mmask16)((1u << count) - 1), source);
#elif defined(USE_AVX2)
    if (count == LANES) return load(source);
    return _mm256_maskload_ps(source, (__m256i)first_lanes(count));
#else
    if (count == LANES) return load(source);
    Vector v = {0};
    for (int lane = 0; lane < count; lane++) v[lane] = source[lane];
    return v;
#endif
}

INLINE void store_some(float *target, Vector v, int64_t count) {
#if defined(USE_AVX512)
    _mm512_mask_storeu_ps(target, (__mmask16)((1u << count) - 1), v);
#elif defined(USE_AVX2)
    /* The masked store is slow on AMD's processors, and a loop would become a call. */
    if (count == LANES) {
        store(target, v);
        return;
    }
    __m128 rest = _mm256_castps256_ps128(v);
    if (count & 4) {
        _mm_storeu_ps(target, rest);
        rest = _mm256_extractf128_ps(v, 1);
    }
    if (count & 2) {
        _mm_storeu_si64(target + (count & 4), (__m128i)rest);
        rest = _mm_movehl_ps(rest, rest);
    }
    if (count & 1) _mm_store_ss(target + (count & 6), rest);
#else
    if (count == LANES) {
        store(target, v);
    } else {
        for (int lane = 0; lane < count; lane++) target[lane] = v[lane];
    }
#endif
}

INLINE Vector choose(Ints mask, Vector yes, Vector no) {
    return (Vector)((mask & (Ints)yes) | (~mask & (Ints)no));
}

/* Bit i is set if lane i is true. */
INLINE uint32_t lane_bits(Ints mask) {
#if defined(USE_AVX512)
    return _mm512_movepi32_mask((__m512i)mask);
#elif defined(USE_AVX2)
    return (uint32_t)_mm256_movemask_ps((__m256)mask);
#else
    uint32_t bits = 0;
    for (int lane = 0; lane < LANES; lane++) bits |= (uint32_t)mask[lane] & 1u << lane;
    return bits;
#endif
}

INLINE bool any_lane(Ints mask) {
#if defined(USE_AVX512)
    return _mm512_test_epi32_mask((__m512i)mask, (__m512i)mask);
#elif defined(USE_AVX2)
    return _mm256_movemask_ps((Vector)mask);
#else
    int32_t any = 0;
    for (int lane = 0; lane < LANES; lane++) any |= mask[lane];
    return any;
#endif
}

/* a * b + c, in one rounding where the processor can. */
INLINE Vector multiply_add(Vector a, Vector b, Vector c) {
#if defined(USE_AVX512)
    return _mm512_fmadd_ps(a, b, c);
#elif defined(USE_AVX2)
    return _mm256_fmadd_ps(a, b, c);
#elif defined(USE_NEON)
    return (Vector)vfmaq_f32((float32x4_t)c, (float32x4_t)a, (float32x4_t)b);
#else
    return a * b + c;
#endif
}

/* `x` held to a bound. A NaN in `x` stays; the bound must be none. */
INLINE Vector at_least(Vector x, Vector bound) {
#if defined(USE_AVX512)
    return _mm512_max_ps(bound, x);
#elif defined(USE_AVX2)
    return _mm256_max_ps(bound, x);
#elif defined(USE_SSE)
    return _mm_max_ps(bound, x);
#elif defined(USE_NEON)
    return (Vector)vmaxq_f32((float32x4_t)bound, (float32x4_t)x);
#else
    return choose(bound > x, bound, x);
#endif
}

INLINE Vector at_most(Vector x, Vector bound) {
#if defined(USE_AVX512)
    return _mm512_min_ps(bound, x);
#elif defined(USE_AVX2)
    return _mm256_min_ps(bound, x);
#elif defined(USE_SSE)
    return _mm_min_ps(bound, x);
#elif defined(USE_NEON)
    return (Vector)vminq_f32((float32x4_t)bound, (float32x4_t)x);
#else
    return choose(bound < x, bound, x);
#endif
}

INLINE Vector clamp(Vector x, float low, float high) {
    return at_most(at_least(x, splat(low)), splat(high));
}

/* These two give NaN if either side is. */
INLINE Vector larger(Vector a, Vector b) { return choose(b != b, b, at_least(a, b)); }
INLINE Vector smaller(Vector a, Vector b) { return choose(b != b, b, at_most(a, b)); }

INLINE Vector magnitude(Vector x) { return (Vector)((Bits)x & 0x7fffffffu); }

/* The non-negative `size`, with the sign of `x`. */
INLINE Vector with_sign_of(Vector size, Vector x) {
    return (Vector)((Bits)size | ((Bits)x & 0x80000000u));
}

INLINE Vector square_root(Vector x) {
#if defined(USE_AVX512)
    return _mm512_sqrt_ps(x);
#elif defined(USE_AVX2)
    return _mm256_sqrt_ps(x);
#else
    for (int lane = 0; lane < LANES; lane++) x[lane] = __builtin_sqrtf(x[lane]);
    return x;
#endif
}

#if __has_builtin(__builtin_shufflevector)
#define SHUFFLE(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define SHUFFLE(a, b, ...) __builtin_shuffle(a, b, (Ints){__VA_ARGS__})
#endif

/* Each lane takes the one that `lanes` names. */
INLINE Vector picked(Vector v, Ints lanes) {
#if defined(__clang__) && defined(__AVX512F__) && LANES == 16
    return _mm512_permutexvar_ps((__m512i)lanes, v);
#elif defined(__clang__) && defined(__AVX2__) && LANES == 8
    return _mm256_permutevar8x32_ps(v, (__m256i)lanes);
#elif defined(__clang__)
    Vector result;
    for (int lane = 0; lane < LANES; lane++) result[lane] = v[lanes[lane]];
    return result;
#else
    return __builtin_shuffle(v, lanes);
#endif
}

/* The lanes of `a` and `b` in turn: from their lower halves, and from their upper halves. */
INLINE Vector zip_low(Vector a, Vector b) {
#if LANES == 16
    return SHUFFLE(a, b, 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
#elif LANES == 8
    return SHUFFLE(a, b, 0, 8, 1, 9, 2, 10, 3, 11);
#else
    return SHUFFLE(a, b, 0, 4, 1, 5);
#endif
}

INLINE Vector zip_high(Vector a, Vector b) {
#if LANES == 16
    return SHUFFLE(a, b, 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31);
#elif LANES == 8
    return SHUFFLE(a, b, 4, 12, 5, 13, 6, 14, 7, 15);
#else
    return SHUFFLE(a, b, 2, 6, 3, 7);
#endif
}

/* Those of `a`, and then those of `b`. */
INLINE Vector even_lanes(Vector a, Vector b) {
#if LANES == 16
    return SHUFFLE(a, b, 0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30);
#elif LANES == 8
    return SHUFFLE(a, b, 0, 2, 4, 6, 8, 10, 12, 14);
#else
    return SHUFFLE(a, b, 0, 2, 4, 6);
#endif
}

INLINE float sum_of_lanes(Vector v) {
#pragma GCC unroll 4
    for (int left = LANES; left > 1; left /= 2) v = zip_low(v, v) + zip_high(v, v);
    return v[0];
}

INLINE float largest_lane(Vector v) {
#pragma GCC unroll 4
    for (int left = LANES; left > 1; left /= 2) v = larger(zip_low(v, v), zip_high(v, v));
    return v[0];
}

/* Transposes a square of LANES vectors in place. */
INLINE void transpose(Vector rows[LANES]) {
#pragma GCC unroll 4
    for (int left = LANES; left > 1; left /= 2) {
        Vector zipped[LANES];
#pragma GCC unroll 8
        for (int i = 0; i < LANES / 2; i++) {
            zipped[2 * i] = zip_low(rows[i], rows[i + LANES / 2]);
            zipped[2 * i + 1] = zip_high(rows[i], rows[i + LANES / 2]);
        }
#pragma GCC unroll 16
        for (int i = 0; i < LANES; i++) rows[i] = zipped[i];
    }
}

/* Claims the cache lines of `count` floats. Another core may hold them, from an earlier step. */
INLINE void prefetch_to_write(const float *first, int64_t count) {
    for (int64_t i = 0; i < count; i += 16) __builtin_prefetch(first + i, 1);
}
