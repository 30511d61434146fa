/* A chain of elementwise operators, as a short program over blocks that stay in the nearest cache.
 * It computes in float32; truth is 1 and falsehood 0. */
#pragma once
#include "abi/common.h"

enum { CHAIN_RANK = 5, CHAIN_INPUTS = 8, CHAIN_INSTRUCTIONS = 16 };

typedef enum {
    OP_UNARY,
    OP_ADD,
    OP_SUB,
    OP_MUL,
    OP_DIV,
    OP_MIN,
    OP_MAX,
    OP_PRELU,
    OP_EQUAL,
    OP_DIFFER,
    OP_LESS,
    OP_LESS_OR_EQUAL,
    OP_WHERE
} Opcode;

/* Operands name registers. The inputs come first, then one for each instruction's result. */
typedef struct {
    int64_t opcode;
    int64_t operands[3];
    Unary unary;
} Instruction;

typedef struct {
    Ref data;
    int64_t type;
    int64_t strides[CHAIN_RANK];
} ChainInput;

typedef struct {
    Ref output;       /* dense; it gets the last register */
    Ref instructions; /* a constant array */
    int64_t output_type;
    int64_t instruction_count;
    int64_t input_count;
    int64_t shape[CHAIN_RANK];
    ChainInput inputs[CHAIN_INPUTS];
} ChainArgs;

Status epkit_chain(const ChainArgs *args, Run *run);
