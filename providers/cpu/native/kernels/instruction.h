/* One instruction of a chain, over one block. */
#pragma once
#include "abi/chain.h"
#include "runtime/run.h"

/* The target overlaps none of the others. */
typedef struct {
    const void *a, *b, *c;
    void *target;
    int64_t count;
    /* Masks on the index: 0 if a vector holds an operand's only number, and else all ones. */
    int64_t reach_a, reach_b, reach_c;
} Operands;

INLINE bool is_comparison(Opcode opcode) {
    return opcode >= OP_EQUAL && opcode <= OP_LESS_OR_EQUAL;
}

/* Whether the instruction heeds the reach of its operands of float32. */
INLINE bool takes_single_numbers(const Instruction *instruction) {
    const Opcode opcode = (Opcode)instruction->opcode;
    if (opcode == OP_QUANTIZE || opcode == OP_DEQUANTIZE) return true;
    return instruction->type == TYPE_FLOAT32 && opcode <= OP_MUL_ADD && !is_comparison(opcode);
}

void compute_reals(Opcode opcode, ElementType type, const Operands *on);

/* Ceil, exp, floor, log, round and the square root. */
void apply_to_doubles(UnaryKind kind, const Operands *on);

/* Up to OP_SHIFT_RIGHT. */
void compute_integers(Opcode opcode, ElementType type, const Operands *on);

/* False if a divisor is 0. */
bool divide_integers(Opcode opcode, ElementType type, const Operands *on);

/* `type` is that of the codes. */
void quantize_block(ElementType type, const Operands *on);
void dequantize_block(ElementType type, const Operands *on);
