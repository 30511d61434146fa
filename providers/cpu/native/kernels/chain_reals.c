/* A chain's instructions on float32 and float64. */
#include "kernels/elements.h"
#include "kernels/instruction.h"
#include "simd/powers.h"

INLINE Vector of_floats(Opcode opcode, Vector a, Vector b, Vector c) {
    switch (opcode) {
    case OP_ADD: return a + b;
    case OP_SUB: return a - b;
    case OP_MUL: return a * b;
    case OP_DIV: return a / b;
    case OP_MIN: return smaller(a, b);
    case OP_MAX: return larger(a, b);
    case OP_ABS: return magnitude(a);
    case OP_REMAINDER: return remainder_of(a, b);
    case OP_MODULO: return modulo_of(a, b);
    case OP_MUL_ADD: return a * b + c;
    case OP_POW: return power(a, b);
    default: return choose(a < 0.0f, a * b, a);
    }
}

INLINE void map_lanes(Opcode opcode, Operands on, int64_t i, int64_t count) {
    const Vector a = load_some((const float *)on.a + (i & on.reach_a), count);
    const Vector b = load_some((const float *)on.b + (i & on.reach_b), count);
    const Vector c = load_some((const float *)on.c + (i & on.reach_c), count);
    store_some((float *)on.target + i, of_floats(opcode, a, b, c), count);
}

INLINE void map_floats(Opcode opcode, Operands on) {
    int64_t i = 0;
#pragma GCC unroll 2
    for (; i + LANES <= on.count; i += LANES) map_lanes(opcode, on, i, LANES);
    if (i < on.count) map_lanes(opcode, on, i, on.count - i);
}

INLINE double of_doubles(Opcode opcode, double a, double b) {
    switch (opcode) {
    case OP_ADD: return a + b;
    case OP_SUB: return a - b;
    case OP_MUL: return a * b;
    case OP_MIN: return ((b < a) | (b != b)) ? b : a;
    case OP_MAX: return ((b > a) | (b != b)) ? b : a;
    case OP_ABS: return fabs(a);
    default: return a / b;
    }
}

INLINE void map_doubles(Opcode opcode, const double *a, const double *b, double *restrict target,
                        int64_t count) {
    for (int64_t i = 0; i < count; i++) target[i] = of_doubles(opcode, a[i], b[i]);
}

INLINE void compare(Opcode opcode, ElementType type, const void *a, const void *b,
                    uint8_t *restrict target, int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        double x = real_at(type, a, i), y = real_at(type, b, i);
        target[i] = opcode == OP_EQUAL    ? x == y
                    : opcode == OP_DIFFER ? x != y
                    : opcode == OP_LESS   ? x < y
                                          : x <= y;
    }
}

INLINE void compute_fixed(Opcode opcode, ElementType type, Operands on) {
    if (is_comparison(opcode)) {
        if (type == TYPE_FLOAT32) compare(opcode, TYPE_FLOAT32, on.a, on.b, on.target, on.count);
        else compare(opcode, TYPE_FLOAT64, on.a, on.b, on.target, on.count);
    } else if (type == TYPE_FLOAT32) {
        map_floats(opcode, on);
    } else if (opcode <= OP_DIV) {
        map_doubles(opcode, on.a, on.b, on.target, on.count);
    }
}

void compute_reals(Opcode opcode, ElementType type, const Operands *on) {
    switch (opcode) {
    case OP_ADD: compute_fixed(OP_ADD, type, *on); break;
    case OP_SUB: compute_fixed(OP_SUB, type, *on); break;
    case OP_MUL: compute_fixed(OP_MUL, type, *on); break;
    case OP_DIV: compute_fixed(OP_DIV, type, *on); break;
    case OP_MIN: compute_fixed(OP_MIN, type, *on); break;
    case OP_MAX: compute_fixed(OP_MAX, type, *on); break;
    case OP_ABS: compute_fixed(OP_ABS, type, *on); break;
    case OP_EQUAL: compute_fixed(OP_EQUAL, type, *on); break;
    case OP_DIFFER: compute_fixed(OP_DIFFER, type, *on); break;
    case OP_LESS: compute_fixed(OP_LESS, type, *on); break;
    case OP_LESS_OR_EQUAL: compute_fixed(OP_LESS_OR_EQUAL, type, *on); break;
    case OP_REMAINDER: compute_fixed(OP_REMAINDER, type, *on); break;
    case OP_MODULO: compute_fixed(OP_MODULO, type, *on); break;
    case OP_MUL_ADD: compute_fixed(OP_MUL_ADD, type, *on); break;
    case OP_POW: compute_fixed(OP_POW, type, *on); break;
    default: compute_fixed(OP_PRELU, type, *on); break;
    }
}
