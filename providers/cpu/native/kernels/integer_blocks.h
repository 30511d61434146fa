/* Fewer instructions for small operands, on x86 without VNNI.
 *
 * There, widening a step's 16-bit sums costs as much as making them. But if the operands of such a
 * sum add up to less than 256 over a block of steps, as they mostly do after a Relu, no weights can
 * overflow it, and the block needs widening only once. */
#pragma once
#include "kernels/integer_tile.h"

enum { MAX_BLOCKS = 1024 };

/* For each whole block of each tap, whether some row's operands are too large. */
typedef struct {
    bool is_large[MAX_BLOCKS + LANES];
} BlockSizes;

/* Returns whether enough blocks are small for `multiply_in_blocks` to gain. */
bool measure_blocks(const IntegerTile *tile, BlockSizes *sizes);

/* As `multiply_integer_tile`, but it multiplies every row and vector that a tile can have. */
void multiply_in_blocks(const IntegerTile *tile, const BlockSizes *sizes, IntegerSums sums);
