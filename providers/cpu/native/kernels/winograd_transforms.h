/* Two outputs of a filter of r taps from r + 1 products, by Toom and Cook's method.
 *
 * The taps are a polynomial's coefficients, which is evaluated at r points and at infinity. The
 * input is weighted by the Lagrange polynomials of the same points; for infinity, by the monic
 * polynomial that has them all as roots. Output i is the sum of the products, each times its point
 * to the power i.
 *
 * Only the product at 0 reads the first input, and only the first output takes it. So it is with
 * infinity, the last input and the second output. No output therefore sees an input outside its own
 * window, not even as a rounding error. That would not hold for three outputs or more. */
#pragma once
#include "simd/vector.h"

/* A transform is named by its number of taps, or is one of these. */
enum {
    STRIDED = 0, /* three taps at stride 2: the outer two are transformed, the middle one is not */
    UNTRANSFORMED = 1,
};

enum { SPAN = 2, MAX_TAPS = 7, MAX_POINTS = MAX_TAPS + 1, AT_INFINITY = 1 };

/* Each transform takes the first few. Those near 1 keep the rounding errors lowest. */
static const float POINTS[MAX_POINTS] = {0, __builtin_inff(), 1, -1, 2, -1.f / 2, -2, 1.f / 2};

/* [transform][point][input] */
static const float INPUT_FACTORS[MAX_TAPS + 1][MAX_POINTS][MAX_POINTS] = {
    [STRIDED] =
        {{1, 0, -1, 0, 0}, {0, 0, -1, 0, 1}, {0, 0, 1, 0, 0}, {0, 1, 0, 0, 0}, {0, 0, 0, 1, 0}},
    [UNTRANSFORMED] = {{1}},
    [2] = {{1, -1, 0}, {0, -1, 1}, {0, 1, 0}},
    [3] = {{1, 0, -1, 0}, {0, -1, 0, 1}, {0, 1.f / 2, 1.f / 2, 0}, {0, -1.f / 2, 1.f / 2, 0}},
    [4] = {{1, -1.f / 2, -1, 1.f / 2, 0},
           {0, 2, -1, -2, 1},
           {0, 1, 1.f / 2, -1.f / 2, 0},
           {0, -1.f / 3, 1.f / 2, -1.f / 6, 0},
           {0, -1.f / 6, 0, 1.f / 6, 0}},
    [5] = {{1, 3.f / 2, -2, -3.f / 2, 1, 0},
           {0, 1, 3.f / 2, -2, -3.f / 2, 1},
           {0, 1.f / 3, 5.f / 6, 1.f / 6, -1.f / 3, 0},
           {0, 1.f / 3, 1.f / 6, -5.f / 6, 1.f / 3, 0},
           {0, -1.f / 30, -1.f / 15, 1.f / 30, 1.f / 15, 0},
           {0, -32.f / 15, 16.f / 15, 32.f / 15, -16.f / 15, 0}},
    [6] = {{1, 2, -5.f / 4, -5.f / 2, 1.f / 4, 1.f / 2, 0},
           {0, 2, 4, -5.f / 2, -5, 1.f / 2, 1},
           {0, 2.f / 9, 2.f / 3, 7.f / 18, -1.f / 6, -1.f / 9, 0},
           {0, 2.f / 3, 2.f / 3, -3.f / 2, -1.f / 6, 1.f / 3, 0},
           {0, -1.f / 60, -1.f / 24, 0, 1.f / 24, 1.f / 60, 0},
           {0, -128.f / 45, 0, 32.f / 9, 0, -32.f / 45, 0},
           {0, -1.f / 36, -1.f / 24, 1.f / 18, 1.f / 24, -1.f / 36, 0}},
    [7] = {{1, 0, -21.f / 4, 0, 21.f / 4, 0, -1, 0},
           {0, -1, 0, 21.f / 4, 0, -21.f / 4, 0, 1},
           {0, -2.f / 9, -2.f / 9, 17.f / 18, 17.f / 18, -2.f / 9, -2.f / 9, 0},
           {0, 2.f / 9, -2.f / 9, -17.f / 18, 17.f / 18, 2.f / 9, -2.f / 9, 0},
           {0, 1.f / 180, 1.f / 360, -1.f / 36, -1.f / 72, 1.f / 45, 1.f / 90, 0},
           {0, -64.f / 45, 128.f / 45, 16.f / 9, -32.f / 9, -16.f / 45, 32.f / 45, 0},
           {0, -1.f / 180, 1.f / 360, 1.f / 36, -1.f / 72, -1.f / 45, 1.f / 90, 0},
           {0, 64.f / 45, 128.f / 45, -16.f / 9, -32.f / 9, 16.f / 45, 32.f / 45, 0}},
};

static const float STRIDED_TAP_FACTORS[5][3] = {
    {1, 0, 0}, {0, 0, 1}, {1, 0, 1}, {0, 1, 0}, {0, 1, 0}};
static const float STRIDED_OUTPUT_FACTORS[SPAN][5] = {{1, 0, 1, 1, 0}, {0, 1, 1, 0, 1}};

INLINE int taps_of(int transform) { return transform == STRIDED ? 3 : transform; }
INLINE int span_of(int transform) { return transform == UNTRANSFORMED ? 1 : SPAN; }

/* It reads as many inputs. */
INLINE int points_of(int transform) {
    return transform == STRIDED ? 5 : transform + span_of(transform) - 1;
}

/* The transform is a constant wherever these are used. So is each factor, then. A term whose factor
 * is 0 is left out, for it may be a NaN. */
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

INLINE Vector transformed_input(int transform, int point, const Vector *inputs) {
    return weighted_sum(INPUT_FACTORS[transform][point], inputs, points_of(transform));
}

INLINE Vector transformed_taps(int transform, int point, const Vector *taps) {
    if (transform == STRIDED) return weighted_sum(STRIDED_TAP_FACTORS[point], taps, 3);
    if (point == AT_INFINITY) return taps[transform - 1];
    float powers[MAX_TAPS] = {1};
#pragma GCC unroll 8
    for (int i = 1; i < transform; i++) powers[i] = powers[i - 1] * POINTS[point];
    return weighted_sum(powers, taps, transform);
}

INLINE Vector recovered_output(int transform, int output, const Vector *products) {
    if (transform == STRIDED) return weighted_sum(STRIDED_OUTPUT_FACTORS[output], products, 5);
    float powers[MAX_POINTS];
#pragma GCC unroll 8
    for (int i = 0; i < points_of(transform); i++)
        powers[i] = i == AT_INFINITY ? (float)output : output ? POINTS[i] : 1;
    return weighted_sum(powers, products, points_of(transform));
}

/* The transforms of a patch's two axes. */
typedef struct {
    int down, across;
} Form;

typedef void (*FormBody)(int down, int across, const void *context);

/* Inlines a copy of `body` for each form, in which the transforms are constants. */
INLINE void specialize(Form form, FormBody body, const void *context) {
    const bool is_square = form.down != UNTRANSFORMED;
    if (is_square && form.across == 3) body(3, 3, context);
    else if (is_square && form.across == 2) body(2, 2, context);
    else if (is_square && form.across == 5) body(5, 5, context);
    else if (is_square) body(STRIDED, STRIDED, context);
    else if (form.across == 2) body(UNTRANSFORMED, 2, context);
    else if (form.across == 3) body(UNTRANSFORMED, 3, context);
    else if (form.across == 4) body(UNTRANSFORMED, 4, context);
    else if (form.across == 5) body(UNTRANSFORMED, 5, context);
    else if (form.across == 6) body(UNTRANSFORMED, 6, context);
    else if (form.across == 7) body(UNTRANSFORMED, 7, context);
    else body(UNTRANSFORMED, STRIDED, context);
}
