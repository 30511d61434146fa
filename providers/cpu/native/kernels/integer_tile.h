/* The core of every 8-bit product: a few rows, read in place, times one panel of packed columns. */
#pragma once
#include <stdalign.h>

#include "abi/integers.h"
#include "simd/integers.h"

enum {
    INTEGER_ROWS = 6,
#if LANES == 16 || defined(__aarch64__)
    INTEGER_VECTORS = 4,
#else
    INTEGER_VECTORS = 2,
#endif
    INTEGER_WIDTH = INTEGER_VECTORS * LANES,
    MAX_TAPS = 256, /* few enough that a depthwise sum is exact in a float */
};

typedef struct {
    const char *const *rows; /* INTEGER_ROWS pointers for each tap */
    int64_t taps;
    int64_t depth;
    const int8_t *panel;
    const int32_t *start; /* what each column's sum starts from */
    int height;
    int width;
    uintptr_t ahead; /* memory to fetch meanwhile, moving `ahead_step` bytes a step */
    int64_t ahead_step;
} IntegerTile;

typedef Ints IntegerSums[INTEGER_ROWS][INTEGER_VECTORS];

void multiply_integer_tile(const IntegerTile *tile, IntegerSums sums);

/* Each column has a channel of its own in the rows, from `channel` on. */
void multiply_depthwise_tile(const IntegerTile *tile, int64_t channel, bool is_signed,
                             IntegerSums sums);

/* Bytes that the panels of one group take, and with the columns' tables after them: their sums,
 * and perhaps where their spills lie. */
INLINE int64_t panel_bytes(int64_t terms, int64_t columns) {
    return terms * round_up(columns, LANES);
}

enum { TABLE_BYTES = (1 + HAS_SPILLS) * sizeof(int32_t) };

INLINE int64_t group_bytes(int64_t terms, int64_t columns) {
    return panel_bytes(terms + TABLE_BYTES, columns);
}

/* What is added to a code of this type to make it an Operand. */
INLINE int32_t operand_shift(int64_t type) {
    if (sizeof(Operand) > 1 || OPERAND_IS_SIGNED == (type == TYPE_INT8)) return 0;
    return OPERAND_IS_SIGNED ? -128 : 128;
}
