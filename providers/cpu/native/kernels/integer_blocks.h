/* Fewer instructions for small operands, on x86 without VNNI.
 *
 * There, widening a step's 16-bit sums costs as much as making them. But if the operands of such a
 * sum add up to less than 256 over a block of steps, as they mostly do after a Relu, no weights can
 * overflow it, and the block needs widening only once. */
#pragma once
#include "kernels/integer_tile.h"

enum { MAX_BLOCKS = 1024 };

/* Where some row's operands are too large: over a block, and even over one of its halves. */
enum { LARGE_BLOCK = 1, LARGE_FIRST_HALF = 2, LARGE_SECOND_HALF = 8 };

/* Those bits, for each whole block of each tap. */
typedef struct {
    uint8_t large[MAX_BLOCKS + LANES];
} BlockSizes;

/* Returns whether enough blocks are small for `multiply_in_blocks` to gain. */
bool measure_blocks(const IntegerTile *tile, BlockSizes *sizes);

/* The whole panel that starts at the tile's vector `first`, times every row that a tile can have.
 */
void multiply_in_blocks(const IntegerTile *tile, const BlockSizes *sizes, int first,
                        IntegerSums sums);
