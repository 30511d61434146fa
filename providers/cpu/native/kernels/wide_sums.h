/* Sums of floats in double, in an order that is the same for every build. */
#pragma once
#include <math.h>

#include "runtime/run.h"

enum { WIDE_LANES = 16 };

typedef enum { TERM_PRODUCT, TERM_MAGNITUDE } WideTerm;

INLINE double wide_term(WideTerm term, float a, float b) {
    return term == TERM_PRODUCT ? (double)a * b : fabs((double)a);
}

/* Separate lanes let the compiler use vectors. */
INLINE double wide_sum(WideTerm term, const float *a, const float *b, int64_t count) {
    double total = 0;
    int64_t i = 0;
    if (count >= WIDE_LANES) {
        double lanes[WIDE_LANES] = {0};
        for (; i + WIDE_LANES <= count; i += WIDE_LANES)
#pragma GCC unroll 1
            for (int lane = 0; lane < WIDE_LANES; lane++)
                lanes[lane] += wide_term(term, a[i + lane], b[i + lane]);
        for (int lane = 0; lane < WIDE_LANES / 2; lane++)
            total += lanes[lane] + lanes[lane + WIDE_LANES / 2];
    }
    for (; i < count; i++) total += wide_term(term, a[i], b[i]);
    return total;
}
