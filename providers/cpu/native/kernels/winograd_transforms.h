/* Four outputs of a filter of r taps from r + 3 products, by Toom and Cook's method.
 *
 * The taps are a polynomial's coefficients, which is evaluated at r + 2 points and at infinity.
 * The input is weighted by the Lagrange polynomials of the same points; for infinity, by the monic
 * polynomial that has them all as roots. Output i is the sum of the products, each times its point
 * to the power i. Points near 1 and in reciprocal pairs keep the rounding errors lowest. */
#pragma once
#include "simd/vector.h"

enum { SPAN = 4, MIN_POINTS = 5, MAX_POINTS = 8 }; /* these counts include infinity */

typedef struct {
    float points[MAX_POINTS - 1];
    float lagrange[MAX_POINTS][MAX_POINTS];
} Transform;

static const Transform TRANSFORMS[] = {
    {{0, 1, -1, 2},
     {{1, -1.f / 2, -1, 1.f / 2, 0},
      {0, 1, 1.f / 2, -1.f / 2, 0},
      {0, -1.f / 3, 1.f / 2, -1.f / 6, 0},
      {0, -1.f / 6, 0, 1.f / 6, 0},
      {0, 2, -1, -2, 1}}},
    {{0, 2.f / 3, -2.f / 3, 3.f / 2, -3.f / 2},
     {{1, 0, -97.f / 36, 0, 1, 0},
      {0, 243.f / 260, 729.f / 520, -27.f / 65, -81.f / 130, 0},
      {0, -243.f / 260, 729.f / 520, 27.f / 65, -81.f / 130, 0},
      {0, -16.f / 195, -32.f / 585, 12.f / 65, 8.f / 65, 0},
      {0, 16.f / 195, -32.f / 585, -12.f / 65, 8.f / 65, 0},
      {0, 1, 0, -97.f / 36, 0, 1}}},
    {{0, 1, -1, 2, -2, 1.f / 2},
     {{1, -2, -5.f / 4, 5.f / 2, 1.f / 4, -1.f / 2, 0},
      {0, -2.f / 3, 2.f / 3, 3.f / 2, -1.f / 6, -1.f / 3, 0},
      {0, -2.f / 9, 2.f / 3, -7.f / 18, -1.f / 6, 1.f / 9, 0},
      {0, 1.f / 36, -1.f / 24, -1.f / 18, 1.f / 24, 1.f / 36, 0},
      {0, 1.f / 60, -1.f / 24, 0, 1.f / 24, -1.f / 60, 0},
      {0, 128.f / 45, 0, -32.f / 9, 0, 32.f / 45, 0},
      {0, -2, 4, 5.f / 2, -5, -1.f / 2, 1}}},
    {{0, 1, -1, 2, -2, 1.f / 2, -1.f / 2},
     {{1, 0, -21.f / 4, 0, 21.f / 4, 0, -1, 0},
      {0, -2.f / 9, -2.f / 9, 17.f / 18, 17.f / 18, -2.f / 9, -2.f / 9, 0},
      {0, 2.f / 9, -2.f / 9, -17.f / 18, 17.f / 18, 2.f / 9, -2.f / 9, 0},
      {0, 1.f / 180, 1.f / 360, -1.f / 36, -1.f / 72, 1.f / 45, 1.f / 90, 0},
      {0, -1.f / 180, 1.f / 360, 1.f / 36, -1.f / 72, -1.f / 45, 1.f / 90, 0},
      {0, 64.f / 45, 128.f / 45, -16.f / 9, -32.f / 9, 16.f / 45, 32.f / 45, 0},
      {0, -64.f / 45, 128.f / 45, 16.f / 9, -32.f / 9, -16.f / 45, 32.f / 45, 0},
      {0, -1, 0, 21.f / 4, 0, -21.f / 4, 0, 1}}},
};

/* `n`, the number of points, is a constant wherever these are used. So is each factor, then. */
INLINE Vector weighted_sum(const float *factors, const Vector *terms, int count) {
    Vector sum = splat(-0.0f); /* adding to this costs nothing */
    bool is_first = true;
#pragma GCC unroll 8
    for (int i = 0; i < count; i++) {
        if (factors[i] == 0) continue;
        if (is_first || factors[i] == 1 || factors[i] == -1) sum += factors[i] * terms[i];
        else sum = multiply_add(splat(factors[i]), terms[i], sum);
        is_first = false;
    }
    return sum;
}

INLINE float power_of(float point, int exponent) {
    float power = 1;
#pragma GCC unroll 4
    for (int i = 0; i < exponent; i++) power *= point;
    return power;
}

INLINE Vector transformed_input(int n, int point, const Vector *inputs) {
    return weighted_sum(TRANSFORMS[n - MIN_POINTS].lagrange[point], inputs, n);
}

INLINE Vector transformed_taps(int n, int point, const Vector *taps) {
    int count = n - SPAN + 1;
    if (point == n - 1) return taps[count - 1];
    float factors[MAX_POINTS];
#pragma GCC unroll 8
    for (int i = 0; i < count; i++)
        factors[i] = power_of(TRANSFORMS[n - MIN_POINTS].points[point], i);
    return weighted_sum(factors, taps, count);
}

INLINE Vector recovered_output(int n, int output, const Vector *products) {
    float factors[MAX_POINTS];
#pragma GCC unroll 8
    for (int i = 0; i < n - 1; i++)
        factors[i] = power_of(TRANSFORMS[n - MIN_POINTS].points[i], output);
    factors[n - 1] = output == SPAN - 1;
    return weighted_sum(factors, products, n);
}
