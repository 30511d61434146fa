/* Powers and remainders of vectors, which take more than float32's precision on the way. */
#pragma once
#include "simd/functions.h"

/* As many as a Vector has floats. They are two registers wide, so no function passes them. */
typedef double WideLanes __attribute__((vector_size(LANES * 8)));

/* Of a positive, finite base, to a finite exponent. Results that a float can hold are exact. */
INLINE Vector ordinary_power(Vector x, Vector y) {
    Vector n;
    WideLanes m = __builtin_convertvector(mantissa_near_one(x, &n), WideLanes);
    WideLanes s = (m - 1.0) / (m + 1.0), series = s * s * (1.0 / 13);
#pragma GCC unroll 8
    for (int k = 11; k > 1; k -= 2) series = (series + 1.0 / k) * (s * s);
    WideLanes bits = __builtin_convertvector(n, WideLanes) + (series + 1.0) * s * (2 / M_LN2);
    bits *= __builtin_convertvector(y, WideLanes);
    Vector nearly = __builtin_convertvector(bits, Vector);
    Vector shifted = clamp(nearly, -200.0f, 200.0f) + ROUNDING_SHIFT;
    WideLanes r = (bits - __builtin_convertvector(shifted - ROUNDING_SHIFT, WideLanes)) * M_LN2;
    static const double taylor[] = {1, 1, 1. / 2, 1. / 6, 1. / 24, 1. / 120, 1. / 720, 1. / 5040};
    WideLanes sum = r * (1.0 / 40320);
#pragma GCC unroll 8
    for (int k = 7; k > 0; k--) sum = (sum + taylor[k]) * r;
    Vector fraction = __builtin_convertvector(sum + taylor[0], Vector);
    fraction = choose(magnitude(nearly) < 200.0f, fraction, splat(1.0f));
    return times_power_of_two(fraction, (Bits)shifted - (Bits)splat(ROUNDING_SHIFT));
}

INLINE Vector power(Vector x, Vector y) {
    Vector of_zero = choose(y < 0.0f, splat(INFINITY), choose(y > 0.0f, splat(0.0f), splat(1.0f)));
    Vector result = choose(x == 0.0f, of_zero, ordinary_power(magnitude(x), y));
    Ints is_whole = rounded(y) == y, is_odd = is_whole & (rounded(y * 0.5f) != y * 0.5f);
    result = choose(is_odd, with_sign_of(result, x), result);
    result = choose((x < 0.0f) & ~is_whole, splat(NAN), result);
    Ints is_special = ~((magnitude(x) < INFINITY) & (magnitude(y) < INFINITY));
    if (!any_lane(is_special)) return result;
    for (int lane = 0; lane < LANES; lane++)
        if (is_special[lane]) result[lane] = powf(x[lane], y[lane]);
    return result;
}

/* Exact, as fmod is. */
INLINE Vector remainder_of(Vector x, Vector y) {
    Vector a = magnitude(x), b = magnitude(y), quotient = floored(a / b);
    WideLanes taken =
        __builtin_convertvector(quotient, WideLanes) * __builtin_convertvector(b, WideLanes);
    Vector rest = __builtin_convertvector(__builtin_convertvector(a, WideLanes) - taken, Vector);
    rest = with_sign_of(choose(rest < 0.0f, rest + b, rest), x); /* the quotient was rounded up */
    Ints is_special = ~((quotient < 0x1p22f) & (b < INFINITY));
    if (!any_lane(is_special)) return rest;
    for (int lane = 0; lane < LANES; lane++)
        if (is_special[lane]) rest[lane] = fmodf(x[lane], y[lane]);
    return rest;
}

/* With the sign of `y`. */
INLINE Vector modulo_of(Vector x, Vector y) {
    Vector rest = remainder_of(x, y);
    Vector turned = choose((rest < 0.0f) ^ (y < 0.0f), rest + y, rest);
    return choose(rest == 0.0f, with_sign_of(splat(0.0f), y), turned);
}
