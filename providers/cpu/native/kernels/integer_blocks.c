#include "kernels/integer_blocks.h"

#if defined(USE_PAIRS)
enum {
    BLOCK_STEPS = 4,
    BLOCK_TERMS = BLOCK_STEPS * LANE_TERMS,
    VECTOR_BLOCKS = LANES / BLOCK_STEPS,
    STEP_BYTES = INTEGER_WIDTH * LANE_TERMS,
    EACH_BLOCK = 0x1111, /* repeats one block's bits for all in a vector */
    SUMS_PITCH = TILE_COLUMNS / LANES,
};

typedef uint64_t Longs __attribute__((vector_size(LANES * 4)));

/* What is large in these `steps`, in BLOCK_STEPS bits for each block. */
INLINE uint32_t large_blocks(const char *const *rows, int64_t offset, int64_t steps) {
    Shorts halves = {0}, wholes = {0};
#pragma GCC unroll 8
    for (int r = 0; r < INTEGER_ROWS; r++) {
        Shorts sums =
            pair_sums((Ints)load_some((const float *)(rows[r] + offset), steps), all_ones());
        sums += (Shorts)((Longs)sums >> 32);
        halves |= sums;
        wholes |= sums + (Shorts)picked((Vector)sums, lane_numbers() ^ 2);
    }
    return (lane_bits((Ints)(wholes >> 8) != 0) & LARGE_BLOCK * EACH_BLOCK) |
           (lane_bits((Ints)(halves >> 8) != 0) << 1 &
            (LARGE_FIRST_HALF | LARGE_SECOND_HALF) * EACH_BLOCK);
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
            large += __builtin_popcount(bits);
            for (int i = 0; i < VECTOR_BLOCKS; i++)
                sizes->large[tap * blocks + b + i] = bits >> i * BLOCK_STEPS & 15;
        }
    }
    return large < tile->taps * blocks; /* each bit costs about a third of a block */
}

/* Adds `steps` steps, a constant number, of the weights that `mask` keeps. Their 16-bit sums fill
 * the registers, so the wide ones stay in memory. */
INLINE void add_steps(const char *const *rows, int64_t k, const int8_t *panel, int steps,
                      int32_t mask, Ints *sums) {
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
        for (int v = 0; v < INTEGER_VECTORS; v++)
            widen_into(sums + r * SUMS_PITCH + v, pairs[r][v], ones);
    }
}

/* One tap's steps. */
typedef struct {
    const char *const *rows;
    const int8_t *panel; /* at the tap's first step, as are the hazards */
    const uint8_t *hazards;
} Stretch;

static __attribute__((noinline)) void add_one_by_one(const Stretch *on, int64_t k, int64_t end,
                                                     Ints *sums) {
    for (; k < end; k += LANE_TERMS) {
        const int8_t *step = on->panel + k * INTEGER_WIDTH;
        const bool is_hazard = on->hazards[k / LANE_TERMS];
        add_steps(on->rows, k, step, 1, is_hazard ? FIRST_OF_PAIRS : -1, sums);
        if (is_hazard) add_steps(on->rows, k, step, 1, ~FIRST_OF_PAIRS, sums);
    }
}

static __attribute__((noinline)) void add_by_halves(const Stretch *on, int64_t k, int large,
                                                    Ints *sums) {
    for (int half = 0; half < 2; half++, k += BLOCK_TERMS / 2) {
        if (large & (half ? LARGE_SECOND_HALF : LARGE_FIRST_HALF))
            add_one_by_one(on, k, k + BLOCK_TERMS / 2, sums);
        else add_steps(on->rows, k, on->panel + k * INTEGER_WIDTH, BLOCK_STEPS / 2, -1, sums);
    }
}

void multiply_in_blocks(const IntegerTile *tile, const BlockSizes *sizes, int first,
                        IntegerSums result) {
    const int64_t depth = tile->depth, whole = depth - depth % BLOCK_TERMS;
    const uintptr_t ahead_step = (uintptr_t)tile->ahead_step * BLOCK_STEPS;
    const uint8_t *large = sizes->large;
    IntegerPanel at = panel_at(tile, first);
    Ints *sums = (Ints *)result + first;
    for (int v = 0; v < INTEGER_VECTORS; v++) {
        Ints start = load_ints(tile->start + (first + v) * LANES);
        for (int r = 0; r < INTEGER_ROWS; r++) sums[r * SUMS_PITCH + v] = start;
    }
    for (int64_t tap = 0; tap < tile->taps; tap++) {
        const char *const *rows = tile->rows + tap * INTEGER_ROWS;
        const int8_t *panel = at.weights + tap * depth * INTEGER_WIDTH;
        const Stretch on = {rows, panel, at.hazards + tap * depth / LANE_TERMS};
        for (int64_t k = 0; k < whole; k += BLOCK_TERMS, at.ahead += ahead_step, large++) {
            __builtin_prefetch((const void *)at.ahead, 0, 2);
            if (__builtin_expect(*large, 0)) add_by_halves(&on, k, *large, sums);
            else add_steps(rows, k, panel + k * INTEGER_WIDTH, BLOCK_STEPS, -1, sums);
        }
        if (whole < depth) add_one_by_one(&on, whole, depth, sums);
    }
}
#endif
