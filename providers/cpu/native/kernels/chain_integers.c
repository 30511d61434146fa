/* A chain's instructions on integers and truths. The compiler vectorizes the loops. */
#include "kernels/elements.h"
#include "kernels/instruction.h"
#include "simd/loops.h"

INLINE uint64_t shifted_right(ElementType type, int64_t a, uint64_t amount) {
    if (type == TYPE_UINT64) return amount < 64 ? (uint64_t)a >> amount : 0;
    return (uint64_t)(a >> (amount < 63 ? amount : 63));
}

INLINE uint64_t applied(Opcode opcode, ElementType type, int64_t a, int64_t b) {
    const uint64_t x = (uint64_t)a, y = (uint64_t)b;
    switch (opcode) {
    case OP_ADD: return x + y;
    case OP_SUB: return x - y;
    case OP_MUL: return x * y;
    case OP_MIN: return (uint64_t)(is_below(type, a, b) ? a : b);
    case OP_MAX: return (uint64_t)(is_below(type, a, b) ? b : a);
    case OP_ABS: return is_below(type, a, 0) ? -x : x;
    case OP_EQUAL: return a == b;
    case OP_DIFFER: return a != b;
    case OP_LESS: return is_below(type, a, b);
    case OP_LESS_OR_EQUAL: return !is_below(type, b, a);
    case OP_AND: return x & y;
    case OP_OR: return x | y;
    case OP_XOR: return x ^ y;
    case OP_SHIFT_LEFT: return y < 64 ? x << y : 0;
    default: return shifted_right(type, a, y);
    }
}

INLINE void map(Opcode opcode, ElementType type, Operands on) {
    INDEPENDENT
    for (int64_t i = 0; i < on.count; i++)
        put_integer(is_comparison(opcode) ? TYPE_UINT8 : type, on.target, i,
                    applied(opcode, type, integer_at(type, on.a, i), integer_at(type, on.b, i)));
}

INLINE void compute_in_type(ElementType type, Opcode opcode, Operands on) {
    if (is_real(type)) return;
    switch (opcode) {
    case OP_ADD: map(OP_ADD, type, on); break;
    case OP_SUB: map(OP_SUB, type, on); break;
    case OP_MUL: map(OP_MUL, type, on); break;
    case OP_MIN: map(OP_MIN, type, on); break;
    case OP_MAX: map(OP_MAX, type, on); break;
    case OP_ABS: map(OP_ABS, type, on); break;
    case OP_EQUAL: map(OP_EQUAL, type, on); break;
    case OP_DIFFER: map(OP_DIFFER, type, on); break;
    case OP_LESS: map(OP_LESS, type, on); break;
    case OP_LESS_OR_EQUAL: map(OP_LESS_OR_EQUAL, type, on); break;
    case OP_AND: map(OP_AND, type, on); break;
    case OP_OR: map(OP_OR, type, on); break;
    case OP_XOR: map(OP_XOR, type, on); break;
    case OP_SHIFT_LEFT: map(OP_SHIFT_LEFT, type, on); break;
    default: map(OP_SHIFT_RIGHT, type, on); break;
    }
}

void compute_integers(Opcode opcode, ElementType type, const Operands *on) {
    WITH_TYPE(type, compute_in_type, opcode, *on)
}
