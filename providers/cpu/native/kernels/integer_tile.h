/* The core of every 8-bit product: a few rows, read in place, times one panel of packed columns.
 *
 * Without VNNI, x86's fastest product of bytes saturates if a pair of weights sums to more than 128
 * in size. Few trained ones do. Packing marks such a vector of a step as a hazard, and a tile takes
 * the two weights of its pairs apart, so every sum is exact. */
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
    FIRST_OF_PAIRS = 0x00ff00ff,
};

typedef struct {
    const char *const *rows; /* INTEGER_ROWS pointers for each tap */
    int64_t taps;
    int64_t depth;
    const int8_t *panel;
    const uint8_t *hazards; /* for each step, a bit for each vector; only if SUMS_PAIRS */
    const int32_t *start;   /* what each column's sum starts from */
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

/* A group's panels are followed by its columns' sums, and then by its panels' hazards. */
INLINE int64_t panel_bytes(int64_t terms, int64_t columns) {
    return terms * round_up(columns, LANES);
}

/* Each vector of columns has room for a panel's. */
INLINE int64_t hazard_bytes(int64_t terms) {
    return SUMS_PAIRS ? round_up(terms / LANE_TERMS, LANES) : 0;
}

/* Of the panel that starts at `column`. */
INLINE int64_t hazards_offset(int64_t terms, int64_t columns, int64_t column) {
    return panel_bytes(terms + (int64_t)sizeof(int32_t), columns) +
           ceil_div(column, LANES) * hazard_bytes(terms);
}

INLINE int64_t group_bytes(int64_t terms, int64_t columns) {
    return hazards_offset(terms, columns, columns);
}

/* What is added to a code of this type to make it an Operand. */
INLINE int32_t operand_shift(int64_t type) {
    if (sizeof(Operand) > 1 || OPERAND_IS_SIGNED == (type == TYPE_INT8)) return 0;
    return OPERAND_IS_SIGNED ? -128 : 128;
}
