#include "kernels/integer_blocks.h"

#if defined(USE_PAIRS)
enum {
    BLOCK_STEPS = 4,
    BLOCK_TERMS = BLOCK_STEPS * LANE_TERMS,
    VECTOR_BLOCKS = LANES / BLOCK_STEPS,
    STEP_BYTES = INTEGER_WIDTH * LANE_TERMS,
};

typedef uint64_t Longs __attribute__((vector_size(LANES * 4)));

/* Bit `BLOCK_STEPS * b` is set if block `b` of these `steps` is large. */
INLINE uint32_t large_blocks(const char *const *rows, int64_t offset, int64_t steps) {
    Shorts any = {0};
#pragma GCC unroll 8
    for (int r = 0; r < INTEGER_ROWS; r++) {
        Shorts sums =
            pair_sums((Ints)load_some((const float *)(rows[r] + offset), steps), all_ones());
        sums += (Shorts)((Longs)sums >> 32);
        any |= sums + (Shorts)picked((Vector)sums, lane_numbers() ^ 2);
    }
    return lane_bits((Ints)(any >> 8) != 0);
}

bool measure_blocks(const IntegerTile *tile, BlockSizes *sizes) {
    const int64_t blocks = tile->depth / BLOCK_TERMS;
    int64_t large = 0;
    if (tile->taps * blocks > MAX_BLOCKS) return false;
    for (int64_t tap = 0; tap < tile->taps; tap++) {
        const char *const *rows = tile->rows + tap * INTEGER_ROWS;
        for (int64_t b = 0; b < blocks; b += VECTOR_BLOCKS) {
            uint32_t bits = b + VECTOR_BLOCKS <= blocks
                                ? large_blocks(rows, b * BLOCK_TERMS, LANES)
                                : large_blocks(rows, b * BLOCK_TERMS, (blocks - b) * BLOCK_STEPS);
            for (int i = 0; i < VECTOR_BLOCKS; i++)
                large += sizes->is_large[tap * blocks + b + i] = bits >> i * BLOCK_STEPS & 1;
        }
    }
    return 3 * large < tile->taps * blocks;
}

/* Adds `steps` steps, a constant number, of the weights that `mask` keeps. Their 16-bit sums fill
 * the registers, so the wide ones stay in memory. */
INLINE void add_steps(const char *const *rows, int64_t k, const int8_t *panel, int steps,
                      int32_t mask, IntegerSums sums) {
    Shorts pairs[INTEGER_ROWS][INTEGER_VECTORS];
#pragma GCC unroll 4
    for (int step = 0; step < steps; step++, panel += STEP_BYTES) {
        Ints weights[INTEGER_VECTORS];
#pragma GCC unroll 4
        for (int v = 0; v < INTEGER_VECTORS; v++)
            weights[v] = load_ints(panel + v * LANES * LANE_TERMS) & mask;
#pragma GCC unroll 8
        for (int r = 0; r < INTEGER_ROWS; r++) {
            Ints operands = splat_four_bytes(rows[r] + k + step * LANE_TERMS);
#pragma GCC unroll 4
            for (int v = 0; v < INTEGER_VECTORS; v++)
                pairs[r][v] = step ? add_pair_sums(pairs[r][v], operands, weights[v])
                                   : pair_sums(operands, weights[v]);
        }
    }
    const Shorts ones = short_ones();
#pragma GCC unroll 8
    for (int r = 0; r < INTEGER_ROWS; r++) {
#pragma GCC unroll 4
        for (int v = 0; v < INTEGER_VECTORS; v++) widen_into(&sums[r][v], pairs[r][v], ones);
    }
}

/* One tap's steps, from `k` up to `end`. */
typedef struct {
    const char *const *rows;
    const int8_t *panel; /* at the tap's first step, as are the hazards */
    const uint8_t *hazards;
    int64_t k, end;
} Stretch;

static __attribute__((noinline)) void add_one_by_one(Stretch on, IntegerSums sums) {
    for (int64_t k = on.k; k < on.end; k += LANE_TERMS) {
        const int8_t *step = on.panel + k * INTEGER_WIDTH;
        const bool is_hazard = on.hazards[k / LANE_TERMS];
        add_steps(on.rows, k, step, 1, is_hazard ? FIRST_OF_PAIRS : -1, sums);
        if (is_hazard) add_steps(on.rows, k, step, 1, ~FIRST_OF_PAIRS, sums);
    }
}

void multiply_in_blocks(const IntegerTile *tile, const BlockSizes *sizes, IntegerSums sums) {
    const int64_t depth = tile->depth, whole = depth - depth % BLOCK_TERMS;
    const uintptr_t ahead_step = (uintptr_t)tile->ahead_step * BLOCK_STEPS;
    const bool *is_large = sizes->is_large;
    uintptr_t ahead = tile->ahead;
    for (int r = 0; r < INTEGER_ROWS; r++)
        for (int v = 0; v < INTEGER_VECTORS; v++) sums[r][v] = load_ints(tile->start + v * LANES);
    for (int64_t tap = 0; tap < tile->taps; tap++) {
        const char *const *rows = tile->rows + tap * INTEGER_ROWS;
        const int8_t *panel = tile->panel + tap * depth * INTEGER_WIDTH;
        const uint8_t *hazards = tile->hazards + tap * depth / LANE_TERMS;
        for (int64_t k = 0; k < whole; k += BLOCK_TERMS, ahead += ahead_step) {
            __builtin_prefetch((const void *)ahead, 0, 2);
            if (__builtin_expect(*is_large++, false))
                add_one_by_one((Stretch){rows, panel, hazards, k, k + BLOCK_TERMS}, sums);
            else add_steps(rows, k, panel + k * INTEGER_WIDTH, BLOCK_STEPS, -1, sums);
        }
        if (whole < depth) add_one_by_one((Stretch){rows, panel, hazards, whole, depth}, sums);
    }
}
#endif
