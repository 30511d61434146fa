/* Winograd's method in integers: 4 by 4 outputs of a 3 by 3 kernel from 36 products, exactly.
 *
 * The points are 0, 1, -1, 2, -2 and infinity, and every fraction is left to the last step. The
 * transformed operands and weights then fit in 16 bits. Sums wrap at 32, and end as 576 times the
 * outputs. Nine has an inverse there and 64 has none, so an output is right if it fits in 26 bits.
 * The depth is taken in chunks that make sure of that. */
#pragma once
#include "kernels/integer_tile.h"

enum {
    PATCH_SIDE = 4,
    PATCH_POINTS = 6,
    CHUNK_STEPS = 96 / LANE_TERMS,
    PARTS = LANE_TERMS / 2, /* the pairs of 16-bit numbers that a lane's terms make */
};

_Static_assert(9 * CHUNK_STEPS * LANE_TERMS * 255 * 128 < 1 << 25, "a chunk's output fits");

/* Some steps of one panel. */
typedef struct {
    const int8_t *weights; /* of the first tap */
    int64_t tap_bytes, steps;
    int vectors;
} WeightChunk;

/* A patch's sums for a strip of columns, line by line. */
typedef Ints PatchSums[PATCH_SIDE * PATCH_SIDE][TILE_COLUMNS / LANES];

/* From `steps` steps of 36 pixels, writes [part][step] for each position, `pitch` words apart. */
void transform_integer_patch(const char *const *pixels, int64_t first_step, int64_t steps,
                             int32_t *target, int64_t pitch);

/* Writes [part][step][vector] for each position in one row of the patch, `pitch` vectors apart. */
void transform_integer_weights(const WeightChunk *chunk, int row, Ints *target, int64_t pitch);

/* Adds a vector of columns, `v`, to the sums. Its products lie `pitch` vectors apart. */
void recover_integer_patch(const Ints *products, int64_t pitch, PatchSums sums, int v);
