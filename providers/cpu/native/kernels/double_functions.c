/* Functions of one double. The compiler vectorizes the loops that call no library. */
#include <math.h>
#include <string.h>

#include "kernels/instruction.h"

/* Adding this to a small double rounds it, and leaves the integer in the low bits. */
#define SHIFT 0x1.8p52
#define LN2_HIGH 0x1.62e42feep-1
#define LN2_LOW 0x1.a39ef35793c76p-33

INLINE uint64_t bits_of(double x) {
    uint64_t bits;
    memcpy(&bits, &x, sizeof bits);
    return bits;
}

INLINE double double_of(uint64_t bits) {
    double x;
    memcpy(&x, &bits, sizeof x);
    return x;
}

/* Choosing by bits keeps out a branch. */
INLINE double either(bool condition, double yes, double no) {
    const uint64_t mask = -(uint64_t)condition;
    return double_of((bits_of(yes) & mask) | (bits_of(no) & ~mask));
}

INLINE double two_to_the(double whole) { return double_of((bits_of(whole + SHIFT) + 1023) << 52); }

INLINE double exponential(double x) {
    x = either(x > 710, 710, either(x < -746, -746, x));
    const double n = (x * M_LOG2E + SHIFT) - SHIFT, r = x - n * LN2_HIGH - n * LN2_LOW;
    double factor = 1.0 / 6227020800, sum = factor; /* 13! */
#pragma GCC unroll 16
    for (int k = 13; k > 2; k--) sum = sum * r + (factor *= k);
    const double half = (n / 2 + SHIFT) - SHIFT; /* two factors reach subnormals and infinity */
    return (1 + (r + sum * r * r)) * two_to_the(half) * two_to_the(n - half);
}

INLINE double logarithm(double x) {
    const bool is_subnormal = x < 0x1p-1022;
    const uint64_t bits = bits_of(either(is_subnormal, x * 0x1p52, x));
    const uint64_t biased = (bits + bits_of(1) - bits_of(M_SQRT1_2)) >> 52;
    const double m = double_of(bits - ((biased - 1023) << 52)); /* from sqrt(1/2) to sqrt(2) */
    const double n = double_of(bits_of(SHIFT) + biased) - SHIFT - either(is_subnormal, 1075, 1023);
    const double s = (m - 1) / (m + 1);
    double sum = 0;
#pragma GCC unroll 16
    for (int k = 21; k > 1; k -= 2) sum = (sum + 2.0 / k) * (s * s);
    const double result = n * LN2_HIGH + (2 * s + (sum * s + n * LN2_LOW));
    return either(x <= 0, either(x == 0, -INFINITY, NAN), either(x < INFINITY, result, x));
}

INLINE void map(double (*function)(double), const double *x, double *restrict y, int64_t count) {
    for (int64_t i = 0; i < count; i++) y[i] = function(x[i]);
}

void apply_to_doubles(UnaryKind kind, const Operands *on) {
    switch (kind) {
    case UNARY_CEIL: map(ceil, on->a, on->target, on->count); break;
    case UNARY_EXP: map(exponential, on->a, on->target, on->count); break;
    case UNARY_FLOOR: map(floor, on->a, on->target, on->count); break;
    case UNARY_LOG: map(logarithm, on->a, on->target, on->count); break;
    case UNARY_ROUND: map(rint, on->a, on->target, on->count); break;
    default: map(sqrt, on->a, on->target, on->count); break;
    }
}
