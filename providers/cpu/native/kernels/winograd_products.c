/* A Winograd convolution's products. They are many and shallow, so they have a loop of their own:
 * the set-up and the epilogue of `multiply_tile` would take a tenth of their time. */
#include "kernels/winograd.h"

/* Some patches at one position. */
typedef struct {
    const float *inputs, *weights;
    float *products;
    int64_t inputs_pitch, depth;
    bool accumulates;
    uintptr_t ahead, ahead_step;
} Patches;

INLINE void multiply_patches(const Patches *job, int height, int vectors) {
    const float *rows[TILE_ROWS], *weights = job->weights;
    uintptr_t ahead = job->ahead;
    Sums sums;
    clear_sums(sums, height, vectors);
#pragma GCC unroll 8
    for (int r = 0; r < height; r++) rows[r] = job->inputs + r * job->inputs_pitch;
#pragma GCC unroll 2
    for (int64_t k = 0; k < job->depth; k++, weights += vectors * LANES, ahead += job->ahead_step) {
        add_term(sums, rows, k, float_panels(weights), height, vectors);
        __builtin_prefetch((const void *)ahead, 0, 2);
    }
    if (job->accumulates) {
#pragma GCC unroll 24
        for (int i = 0; i < height * vectors; i++)
            sums[i / vectors][i % vectors] += load(job->products + i * LANES);
    }
#pragma GCC unroll 24
    for (int i = 0; i < height * vectors; i++)
        store(job->products + i * LANES, sums[i / vectors][i % vectors]);
}

INLINE void multiply_any_height(const Patches *job, int height, int vectors) {
    _Static_assert(TILE_ROWS == 6, "one case for each height");
    if (height == 6) multiply_patches(job, 6, vectors);
    else if (height == 5) multiply_patches(job, 5, vectors);
    else if (height == 4) multiply_patches(job, 4, vectors);
    else if (height == 3) multiply_patches(job, 3, vectors);
    else if (height == 2) multiply_patches(job, 2, vectors);
    else multiply_patches(job, 1, vectors);
}

/* Tiles differ in height by one row at most, since a low one would leave the core idle. */
INLINE void multiply_all(const Winograd *plan, const Block *block, const Chunk *chunk,
                         Lookahead *ahead, int vectors) {
    const int64_t tiles = ceil_div(block->patches, TILE_ROWS);
    const int64_t low = block->patches / tiles, taller = block->patches % tiles;
    Patches job = {
        .inputs_pitch = plan->patch_pitch, .depth = chunk->depth, .accumulates = chunk->begin > 0};
    spread_over(ahead, plan->positions * tiles, job.depth);
    for (int position = 0; position < plan->positions; position++) {
        job.inputs = block->inputs + position * plan->inputs_pitch + chunk->begin;
        job.weights = chunk->weights + position * plan->weights_pitch;
        job.products = block->products + position * plan->products_pitch;
        for (int64_t tile = 0; tile < tiles; tile++) {
            const int height = (int)low + (tile < taller);
            job.ahead = next_fetch(ahead, job.depth, job.inputs);
            job.ahead_step = ahead->step;
            multiply_any_height(&job, height, vectors);
            job.inputs += height * job.inputs_pitch;
            job.products += height * vectors * LANES;
        }
    }
}

void multiply_chunk(const Winograd *plan, const Block *block, const Chunk *chunk,
                    Lookahead *ahead) {
    const int64_t vectors = chunk->width / LANES;
    if (vectors == TILE_VECTORS) multiply_all(plan, block, chunk, ahead, TILE_VECTORS);
    else if (vectors == 1) multiply_all(plan, block, chunk, ahead, 1);
    else if (TILE_VECTORS > 2 && vectors == 2) multiply_all(plan, block, chunk, ahead, 2);
    else if (TILE_VECTORS > 3) multiply_all(plan, block, chunk, ahead, 3);
}
