/* Exact sums from an instruction that saturates.
 *
 * Without VNNI, x86's fastest product of bytes adds each pair of terms in 16 bits. That is safe if
 * the pair's weights sum to at most 128 in size, as most trained ones do. Packing moves the
 * second weight of any other pair out, into a spill, which a tile adds afterwards. */
#pragma once
#include <stdatomic.h>

#include "kernels/integer_tile.h"

/* One step of one vector of columns. */
typedef struct {
    int8_t weights[LANES * LANE_TERMS];
    uint32_t step; /* counted through all taps */
} Spill;

/* Each vector of columns has one, at its first column's place in a table of int32. */
typedef struct {
    uint32_t first, count;
} SpillRange;

/* They follow the last group of the packed weights. */
typedef struct {
    _Atomic uint32_t count;
    Spill entries[];
} Spills;

INLINE int64_t spill_range_offset(int64_t terms, int64_t columns, int64_t column) {
    return panel_bytes(terms + (int64_t)sizeof(int32_t), columns) +
           column * (int64_t)sizeof(int32_t);
}

/* One vector of a panel, whose steps lie `step_bytes` apart. Its spills come out in order. */
SpillRange spill_weights(int8_t *weights, int64_t step_bytes, int64_t steps, Spills *spills);

/* `ranges` is at the tile's first column. */
void add_spills(const IntegerTile *tile, const int8_t *ranges, const Spills *spills,
                IntegerSums sums);
