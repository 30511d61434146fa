/* A chain of elementwise operators, as a short program over blocks that stay in the nearest cache.
 * A register holds a block of any one element type. Integers wrap around. */
#pragma once
#include "abi/common.h"

enum { CHAIN_RANK = 5, CHAIN_INPUTS = 8, CHAIN_INSTRUCTIONS = 20 };

typedef enum {
    /* Of float32, float64, integers and truths. Comparisons give truths. */
    OP_ADD,
    OP_SUB,
    OP_MUL,
    OP_MIN,
    OP_MAX,
    OP_ABS,
    OP_EQUAL,
    OP_DIFFER,
    OP_LESS,
    OP_LESS_OR_EQUAL,
    /* Of bits. A shift by a negative amount, or by all the bits, leaves only the sign. */
    OP_AND,
    OP_OR,
    OP_XOR,
    OP_SHIFT_LEFT,
    OP_SHIFT_RIGHT,
    /* Integers divide towards zero, and fail the run if the divisor is 0. */
    OP_DIV,
    OP_REMAINDER, /* with the dividend's sign */
    OP_MODULO,    /* with the divisor's */
    /* Of float32 alone. */
    OP_POW,
    OP_PRELU,
    OP_MUL_ADD, /* a * b + c, rounded twice */
    OP_UNARY,   /* a few of float64 too */
    /* Between float32 and integers of 8 or 16 bits. */
    OP_QUANTIZE,   /* round(a / b) + c, held to the result's range. NaN gives the lowest. */
    OP_DEQUANTIZE, /* (a - b) * c, where `type` is that of a */
    /* Of any type. */
    OP_WHERE,
    OP_CAST /* floats of 16 bits only to and from float32 */
} Opcode;

/* Operands name registers. The inputs come first, then one for each instruction's result. */
typedef struct {
    int64_t opcode;
    int64_t type; /* of the operands, but for Where's condition */
    int64_t result_type;
    int64_t operands[3]; /* spare ones repeat the others */
    Unary unary;
} Instruction;

typedef struct {
    Ref data;
    int64_t element_size;
    int64_t strides[CHAIN_RANK];
} ChainInput;

typedef struct {
    Ref output;       /* dense; it gets the last register */
    Ref instructions; /* a constant array of at least one */
    int64_t instruction_count;
    int64_t input_count;
    int64_t shape[CHAIN_RANK];
    ChainInput inputs[CHAIN_INPUTS];
} ChainArgs;

Status epkit_chain(const ChainArgs *args, Run *run);
