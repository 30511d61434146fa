#include "kernels/integer_spills.h"

enum { SAFE_PAIR = 128 }; /* 255 times this fits in 16 bits */

/* The bytes to move out of one step. */
INLINE Ints excess_of(Ints weights) {
    Shorts pairs = (Shorts)weights;
    Shorts sums = ((Shorts)((UnsignedShorts)pairs << 8) >> 8) + (pairs >> 8);
    return (Ints)(pairs & ((sums > SAFE_PAIR) | (sums < -SAFE_PAIR)) & -256);
}

SpillRange spill_weights(int8_t *weights, int64_t step_bytes, int64_t steps, Spills *spills) {
    SpillRange range = {0};
    for (int64_t step = 0; step < steps; step++)
        range.count += any_lane(excess_of(load_ints(weights + step * step_bytes)) != 0);
    range.first = atomic_fetch_add(&spills->count, range.count);
    Spill *spill = spills->entries + range.first, *end = spill + range.count;
    for (int64_t step = 0; spill < end; step++, weights += step_bytes) {
        Ints excess = excess_of(load_ints(weights));
        if (!any_lane(excess != 0)) continue;
        store_ints(weights, load_ints(weights) ^ excess);
        store_ints(spill->weights, excess);
        spill->step = (uint32_t)step;
        spill++;
    }
    return range;
}

void add_spills(const IntegerTile *tile, const int8_t *ranges, const Spills *spills,
                IntegerSums sums) {
    for (int v = 0; v * LANES < tile->width; v++) {
        SpillRange range;
        memcpy(&range, ranges + v * LANES * (int64_t)sizeof(int32_t), sizeof range);
        if (!range.count) continue;
        const Spill *spill = spills->entries + range.first, *end = spill + range.count;
        Ints more[INTEGER_ROWS] = {{0}};
        const char *const *rows = tile->rows;
        for (int64_t passed = 0; spill < end; spill++) {
            int64_t term = (int64_t)spill->step * LANE_TERMS;
            for (; term - passed >= tile->depth; passed += tile->depth) rows += INTEGER_ROWS;
            Ints weights = load_ints(spill->weights);
#pragma GCC unroll 8
            for (int r = 0; r < INTEGER_ROWS; r++) /* rows past the height repeat the first */
                more[r] = add_operand_products(more[r], splat_four_bytes(rows[r] + (term - passed)),
                                               weights);
        }
#pragma GCC unroll 8
        for (int r = 0; r < INTEGER_ROWS; r++)
            if (r < tile->height) sums[r][v] = add_wrapping(sums[r][v], more[r]);
    }
}
