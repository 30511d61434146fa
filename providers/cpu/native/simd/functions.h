/* Elementary functions of vectors, each within a few units in float32's last place.
 * The polynomials are minimax fits on the ranges that their comments give. */
#pragma once
#include <math.h>

#include "simd/normal_pieces.h"
#include "simd/vector.h"

/* Adding this to a small float rounds it, and leaves the integer in the low bits. */
#define ROUNDING_SHIFT 12582912.0f

INLINE Vector polynomial(Vector x, const float *coefficients, int count) {
    Vector sum = splat(coefficients[count - 1]);
#pragma GCC unroll 16
    for (int i = count - 2; i >= 0; i--) sum = multiply_add(sum, x, splat(coefficients[i]));
    return sum;
}

/* 2 to the power n, for n from -126 to 127. -127 gives 0, and 128 infinity. */
INLINE Vector power_of_two(Bits n) { return (Vector)((n + 127) << 23); }

/* 2^x for x up to 128. It is 0 from about -126 down, where the true value is subnormal. */
INLINE Vector exp_base_two(Vector x) {
    /* 2^r, for |r| up to 1/2 */
    static const float fit[] = {1.0f,
                                6.931469776e-01f,
                                2.402224208e-01f,
                                5.550733746e-02f,
                                9.671512862e-03f,
                                1.326472708e-03f};
#if defined(USE_AVX512)
    const Vector r = _mm512_reduce_ps(x, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC);
    const __mmask16 counts = _mm512_cmp_ps_mask(x, splat(-126.0f), _CMP_NLT_UQ);
    return _mm512_maskz_scalef_ps(counts, polynomial(r, fit, 6), x - r);
#else
    x = at_least(x, splat(-127.0f));
    const Vector shifted = x + ROUNDING_SHIFT;
    return polynomial(x - (shifted - ROUNDING_SHIFT), fit, 6) * power_of_two((Bits)shifted);
#endif
}

/* For n from -252 to 254: two factors reach subnormals and infinity. */
INLINE Vector times_power_of_two(Vector x, Bits n) {
#if defined(USE_AVX512)
    return _mm512_scalef_ps(x, __builtin_convertvector((Ints)n, Vector));
#else
    Bits half = (Bits)((Ints)n >> 1);
    return x * power_of_two(half) * power_of_two(n - half);
#endif
}

/* Writes e^x as 2^n * (1 + the result). */
INLINE Vector exp_parts(Vector x, Bits *n) {
    /* (e^r - 1 - r) / r^2, for |r| up to ln(2) / 2 */
    static const float fit[] = {4.999999345e-01f, 1.666652069e-01f, 4.166838737e-02f,
                                8.368709961e-03f, 1.381461309e-03f};
    Vector shifted = multiply_add(x, splat(1.44269504f), splat(ROUNDING_SHIFT));
    Vector whole = shifted - ROUNDING_SHIFT;
    Vector r = multiply_add(whole, splat(-0.693359375f), x); /* ln(2), in two parts */
    r = multiply_add(whole, splat(2.12194440e-4f), r);
    *n = (Bits)shifted - (Bits)splat(ROUNDING_SHIFT);
    return multiply_add(polynomial(r, fit, 5), r * r, r);
}

/* e^x for x up to 88. It is 0 below -87.7, where the true value is subnormal. */
INLINE Vector exp_bounded(Vector x) {
    Bits n;
    Vector fraction = exp_parts(at_least(x, splat(-88.0f)), &n);
    Vector scale = power_of_two(n);
    return multiply_add(fraction, scale, scale);
}

INLINE Vector exponential(Vector x) {
    Bits n;
    Vector fraction = exp_parts(clamp(x, -105.0f, 89.0f), &n);
    return times_power_of_two(fraction + 1.0f, n);
}

/* e^x - 1 for x up to 88, exact near 0 too. */
INLINE Vector exp_minus_one(Vector x) {
    Bits n;
    Vector fraction = exp_parts(at_least(x, splat(-88.0f)), &n);
    Vector scale = power_of_two(n);
    return multiply_add(fraction, scale, scale - 1.0f);
}

/* 2 * atanh(s), for |s| up to 1/3. */
INLINE Vector twice_atanh(Vector s) {
    static const float series[] = {2.0f,     2.0f / 3,  2.0f / 5, 2.0f / 7,
                                   2.0f / 9, 2.0f / 11, 2.0f / 13};
    return s * polynomial(s * s, series, 7);
}

/* Writes a positive x as the result, from sqrt(1/2) to sqrt(2), times 2^exponent. */
INLINE Vector mantissa_near_one(Vector x, Vector *exponent) {
    Ints subnormal = x < 0x1p-126f;
    Bits bits = (Bits)choose(subnormal, x * 0x1p23f, x);
    Ints n = (Ints)(bits - (Bits)splat(0.70710678f)) >> 23;
    *exponent = __builtin_convertvector(n - (subnormal & 23), Vector);
    return (Vector)(bits - ((Bits)n << 23));
}

INLINE Vector logarithm(Vector x) {
    Vector exponent, m = mantissa_near_one(x, &exponent);
    Vector result =
        multiply_add(exponent, splat(0.693147181f), twice_atanh((m - 1.0f) / (m + 1.0f)));
    result = choose(x < INFINITY, result, x);
    return choose(x <= 0.0f, choose(x == 0.0f, splat(-INFINITY), splat(NAN)), result);
}

INLINE Vector log_of_one_plus(Vector x) {
    return choose(magnitude(x) < 0.5f, twice_atanh(x / (x + 2.0f)), logarithm(x + 1.0f));
}

/* The angle is measured from the nearest multiple of pi / 4. */
INLINE Vector arctangent(Vector x) {
    static const float series[] = {-1.0f / 3,  1.0f / 5,  -1.0f / 7,  1.0f / 9,
                                   -1.0f / 11, 1.0f / 13, -1.0f / 15, 1.0f / 17};
    Vector a = magnitude(x);
    Ints is_flat = a < 0.41421356f, is_steep = a > 2.41421356f;
    Vector t = choose(is_flat, a, choose(is_steep, splat(-1.0f), a - 1.0f)) /
               choose(is_flat, splat(1.0f), choose(is_steep, a, a + 1.0f));
    Vector from = choose(is_flat, splat(0.0f), choose(is_steep, splat(M_PI_2), splat(M_PI_4)));
    return with_sign_of(from + multiply_add(polynomial(t * t, series, 8), t * t * t, t), x);
}

/* 1 + e^x. It is infinite from 88.4 on, where its true reciprocal is already subnormal. */
INLINE Vector one_plus_exp(Vector x) {
    Bits n;
    Vector fraction = exp_parts(clamp(x, -88.0f, 89.0f), &n);
    return multiply_add(fraction + 1.0f, power_of_two(n), splat(1.0f));
}

INLINE Vector sigmoid(Vector x) { return 1.0f / one_plus_exp(-x); }

INLINE Vector softplus(Vector x) {
    Vector small = exp_bounded(-magnitude(x));
    return at_least(x, splat(0.0f)) + twice_atanh(small / (small + 2.0f));
}

INLINE Vector hyperbolic_tangent(Vector x) {
    Vector t = exp_minus_one(magnitude(x) * -2.0f);
    return with_sign_of(magnitude(t) / (t + 2.0f), x);
}

/* The chance that a standard normal variable exceeds `a`, which must not be negative. */
INLINE Vector normal_tail(Vector a) {
    /* log2(2 * tail(a)) / a, for a up to 6 */
    static const float fit[] = {-1.151110147e+00f, -4.591538619e-01f, -5.268690793e-02f,
                                7.364808013e-03f,  -3.801529761e-04f, -8.274101798e-05f,
                                1.745062421e-05f,  -1.021042654e-06f};
    /* Past 6 the fit plunges, and the tail is 0. */
    return exp_base_two(multiply_add(a, polynomial(a, fit, 8), splat(-1.0f)));
}

INLINE Vector gelu(Vector x) {
    if (2 * LANES == NORMAL_PIECES) return x * normal_below(x);
    Vector a = magnitude(at_most(x, splat(16.0f)));
    /* The first factor is -|x|, bounded only for positive x: -inf gives NaN, as the formula does.
     */
    return multiply_add(at_most(x, -a), normal_tail(a), at_least(x, splat(0.0f)));
}

/* x / (1 + 2^(x * factor)). A swish rounds that product anyway, so it may as well be in base two.
 */
INLINE Vector swish(Vector x, Vector factor) {
    return x / (1.0f + exp_base_two(at_most(x * factor, splat(128.0f))));
}

INLINE Vector gelu_tanh(Vector x) {
    return swish(x, multiply_add(x * x, splat(-0.102943240f), splat(-2.30220820f)));
}

INLINE Vector error_function(Vector x) {
    /* erf(x) / x in x^2, for |x| up to 1/2 */
    static const float fit[] = {1.128379166e+00f, -3.761260934e-01f, 1.128283803e-01f,
                                -2.675815516e-02f, 4.719927075e-03f};
    Vector a = at_most(magnitude(x), splat(8.0f));
    Vector far = multiply_add(normal_tail(a * 1.41421356f), splat(-2.0f), splat(1.0f));
    return with_sign_of(choose(a < 0.5f, a * polynomial(a * a, fit, 5), far), x);
}

/* To the nearest integer, ties to even. */
INLINE Vector rounded(Vector x) {
#if defined(USE_AVX512)
    return _mm512_roundscale_ps(x, _MM_FROUND_TO_NEAREST_INT);
#elif defined(USE_AVX2)
    return _mm256_round_ps(x, _MM_FROUND_TO_NEAREST_INT);
#else
    Vector a = magnitude(x);
    return with_sign_of(choose(a < 0x1p23f, (a + 0x1p23f) - 0x1p23f, a), x);
#endif
}

INLINE Vector floored(Vector x) {
    Vector nearest = rounded(x);
    return choose(nearest > x, nearest - 1.0f, nearest);
}

/* Up to here, a multiple of pi is subtracted exactly even without a fused multiply-add. */
#define LARGEST_REDUCED_ANGLE 8192.0f

/* The sine, or with `quarter_turn` the cosine, of an angle up to that size. */
INLINE Vector sine_bounded(Vector x, bool quarter_turn) {
    /* (sin(r) - r) / r^3 in r^2, for |r| up to pi / 2 */
    static const float series[] = {-1.0f / 6,     1.0f / 120,          -1.0f / 5040,
                                   1.0f / 362880, -1.0f / 39916800.0f, 1.0f / 6227020800.0f};
    static const float parts_of_pi[] = {0x1.92p+1f, 0x1.fb4p-11f, 0x1.444p-23f, 0x1.68c234p-38f};
    const float phase = quarter_turn ? 0.5f : 0.0f;
    Vector r = magnitude(x), shifted = (r * 0.318309886f + phase) + ROUNDING_SHIFT;
    const Vector half_turns = (shifted - ROUNDING_SHIFT) - phase;
#pragma GCC unroll 4
    for (int i = 0; i < 4; i++) r = multiply_add(half_turns, splat(-parts_of_pi[i]), r);
    Vector sine = multiply_add(polynomial(r * r, series, 6) * r, r * r, r);
    Bits sign = ((Bits)shifted << 31) ^ (quarter_turn ? (Bits){0} : (Bits)x & 0x80000000u);
    return (Vector)((Bits)sine ^ sign);
}
