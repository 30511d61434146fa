/* A chain's quotients and remainders of integers. */
#include "kernels/elements.h"
#include "kernels/instruction.h"

INLINE int64_t result_of(Opcode opcode, int64_t a, int64_t b, int64_t quotient) {
    if (opcode == OP_DIV) return quotient;
    int64_t rest = (int64_t)((uint64_t)a - (uint64_t)quotient * (uint64_t)b);
    return opcode == OP_MODULO && rest && (rest ^ b) < 0 ? rest + b : rest;
}

static bool divide_one_by_one(Opcode opcode, ElementType type, Operands on) {
    for (int64_t i = 0; i < on.count; i++) {
        int64_t a = integer_at(type, on.a, i), b = integer_at(type, on.b, i);
        if (!b) return false;
        uint64_t x = (uint64_t)a, y = (uint64_t)b;
        if (type == TYPE_UINT64) x = opcode == OP_DIV ? x / y : x % y;
        else x = (uint64_t)result_of(opcode, a, b, b == -1 ? (int64_t)-x : a / b);
        put_integer(type, on.target, i, x);
    }
    return true;
}

/* Whether all lie within 2^30 of zero, and no divisor is zero. */
INLINE bool are_small(ElementType type, Operands on) {
    uint64_t bits = 0;
    for (int64_t i = 0; i < on.count; i++) {
        uint64_t a = (uint64_t)integer_at(type, on.a, i), b = (uint64_t)integer_at(type, on.b, i);
        bits |= (a + (1 << 30)) | (b + (1 << 30)) | -(uint64_t)(b == 0);
    }
    return bits >> 31 == 0;
}

/* Vectors have no division of integers, but that of doubles is exact enough for small ones. */
INLINE void divide_small(Opcode opcode, ElementType type, const void *dividends,
                         const void *divisors, void *restrict target, int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        int32_t a = (int32_t)integer_at(type, dividends, i);
        int32_t b = (int32_t)integer_at(type, divisors, i);
        put_integer(type, target, i, (uint64_t)result_of(opcode, a, b, (int32_t)((double)a / b)));
    }
}

INLINE bool divide_in_type(Opcode opcode, ElementType type, Operands on) {
    if (!are_small(type, on)) return divide_one_by_one(opcode, type, on);
    if (opcode == OP_DIV) divide_small(OP_DIV, type, on.a, on.b, on.target, on.count);
    else if (opcode == OP_MODULO) divide_small(OP_MODULO, type, on.a, on.b, on.target, on.count);
    else divide_small(OP_REMAINDER, type, on.a, on.b, on.target, on.count);
    return true;
}

bool divide_integers(Opcode opcode, ElementType type, const Operands *on) {
    if (type == TYPE_INT64) return divide_in_type(opcode, TYPE_INT64, *on);
    if (type == TYPE_INT32) return divide_in_type(opcode, TYPE_INT32, *on);
    if (type == TYPE_UINT8) return divide_in_type(opcode, TYPE_UINT8, *on);
    return divide_one_by_one(opcode, type, *on);
}
