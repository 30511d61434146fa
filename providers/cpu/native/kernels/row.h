/* Passes over one dense row, which softmax, attention and the norms share. */
#pragma once
#include "simd/functions.h"

/* Long sums restart this often, so that their rounding error stays small. */
enum { SUM_BLOCK = 4096 };

/* The `count` floats at `source`, at most LANES, and `filler` in the other lanes. */
INLINE Vector load_filled(const float *source, int64_t count, float filler) {
    return choose(first_lanes(count), load_some(source, count), splat(filler));
}

/* The largest element that is no NaN, or -inf. */
INLINE float row_peak(const float *row, int64_t width) {
    Vector peak = splat(-INFINITY);
    int64_t i = 0;
    for (; i + LANES <= width; i += LANES) peak = at_least(peak, load(row + i));
    if (i < width) peak = at_least(peak, load_filled(row + i, width - i, -INFINITY));
    return largest_lane(peak);
}

/* The largest if `sign` is 1, and the smallest if it is -1. The NaNs are looked for apart, which
 * keeps them out of the chain of comparisons. */
INLINE float row_extreme(const float *row, int64_t width, float sign) {
    Vector even = splat(-INFINITY), odd = even;
    Ints nans = {0};
    int64_t i = 0;
    for (; i + 2 * LANES <= width; i += 2 * LANES) {
        Vector a = load(row + i), b = load(row + i + LANES);
        even = at_least(even, a * sign), odd = at_least(odd, b * sign);
        nans |= (a != a) | (b != b);
    }
    for (; i < width; i += LANES) {
        Vector x = load_filled(row + i, min_of(LANES, width - i), -sign * INFINITY);
        even = at_least(even, x * sign);
        nans |= x != x;
    }
    return any_lane(nans) ? NAN : sign * largest_lane(at_least(even, odd));
}

/* Writes e^(x - peak), and returns its sum. */
INLINE float row_exponentials(const float *row, float *target, int64_t width, float peak) {
    double total = 0;
    for (int64_t i = 0; i < width;) {
        Vector sum = splat(0.0f);
        int64_t end = min_of(width, i + SUM_BLOCK);
        for (; i + LANES <= end; i += LANES) {
            Vector e = exp_bounded(load(row + i) - peak);
            store(target + i, e);
            sum += e;
        }
        if (i < end) {
            Vector e = exp_bounded(load_filled(row + i, end - i, -INFINITY) - peak);
            store_some(target + i, e, end - i);
            sum += e;
            i = end;
        }
        total += sum_of_lanes(sum);
    }
    return (float)total;
}

/* The sum of x - centre, or of its square. */
INLINE float row_sum(const float *row, int64_t width, float centre, bool squares) {
    double total = 0;
    for (int64_t i = 0; i < width;) {
        Vector even = splat(0.0f), odd = even;
        int64_t end = min_of(width, i + SUM_BLOCK);
        for (; i + 2 * LANES <= end; i += 2 * LANES) {
            Vector a = load(row + i) - centre, b = load(row + i + LANES) - centre;
            even = squares ? multiply_add(a, a, even) : even + a;
            odd = squares ? multiply_add(b, b, odd) : odd + b;
        }
        for (; i < end; i += LANES) {
            int64_t count = min_of(LANES, end - i);
            Vector a = choose(first_lanes(count), load_some(row + i, count) - centre, splat(0.0f));
            even = squares ? multiply_add(a, a, even) : even + a;
        }
        total += sum_of_lanes(even + odd);
    }
    return (float)total;
}

/* Writes (x - centre) * factor + shift. */
INLINE void row_affine(const float *row, float *target, int64_t width, float centre, float factor,
                       float shift) {
    int64_t i = 0;
    for (; i + LANES <= width; i += LANES)
        store(target + i, (load(row + i) - centre) * factor + shift);
    if (i < width)
        store_some(target + i, (load_some(row + i, width - i) - centre) * factor + shift,
                   width - i);
}
