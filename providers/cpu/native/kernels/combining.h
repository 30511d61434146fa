/* Two elements of any type into one, as reductions and scatters combine them. */
#pragma once
#include "kernels/elements.h"

/* Only for sums, products, maxima and minima, as are the others. A NaN on either side stays. */
INLINE double combined_reals(ReduceKind kind, double a, double b) {
    if (kind == REDUCE_MAX) return b != b ? b : b > a ? b : a;
    if (kind == REDUCE_MIN) return b != b ? b : b < a ? b : a;
    return kind == REDUCE_PRODUCT ? a * b : a + b;
}

INLINE int64_t combined_integers(ReduceKind kind, ElementType type, int64_t a, int64_t b) {
    if (kind == REDUCE_MAX) return is_below(type, a, b) ? b : a;
    if (kind == REDUCE_MIN) return is_below(type, a, b) ? a : b;
    return (int64_t)(kind == REDUCE_PRODUCT ? (uint64_t)a * (uint64_t)b
                                            : (uint64_t)a + (uint64_t)b);
}

/* target[i] = target[i] and source[i], combined. The compiler vectorizes it. */
INLINE void combine_into(ReduceKind kind, ElementType type, void *restrict target,
                         const void *restrict source, int64_t count) {
    for (int64_t i = 0; i < count && is_real(type); i++)
        put_real(type, target, i,
                 combined_reals(kind, real_at(type, target, i), real_at(type, source, i)));
    for (int64_t i = 0; i < count && !is_real(type); i++)
        put_integer(type, target, i,
                    (uint64_t)combined_integers(kind, type, integer_at(type, target, i),
                                                integer_at(type, source, i)));
}
