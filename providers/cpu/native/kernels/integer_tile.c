#include "kernels/integer_tile.h"

#include "simd/bytes.h"

/* Adds the products of the second weight of each pair, and returns the first ones. */
INLINE Ints add_second_of_pairs(const char *const *rows, int64_t k, Ints weights, IntegerSums sums,
                                int height, int v) {
    Ints seconds = weights & ~FIRST_OF_PAIRS;
    __asm__("" : "+r"(k)); /* or GCC keeps these operands for the step, in the sums' registers */
#pragma GCC unroll 8
    for (int r = 0; r < height; r++)
        sums[r][v] = add_operand_products(sums[r][v], splat_four_bytes(rows[r] + k), seconds);
    return weights ^ seconds;
}

/* `height` and `vectors` are constants in each copy of this, so the sums stay in registers. */
INLINE void multiply_fixed(const IntegerTile *tile, IntegerSums result, int height, int vectors) {
    IntegerSums sums;
#pragma GCC unroll 8
    for (int r = 0; r < height; r++) {
#pragma GCC unroll 4
        for (int v = 0; v < vectors; v++) sums[r][v] = load_ints(tile->start + v * LANES);
    }
    const int8_t *panel = tile->panel;
    const int64_t bytes = tile->depth * (int64_t)sizeof(Operand), ahead_step = tile->ahead_step;
    const char *const *rows = tile->rows, *const *end = rows + tile->taps * INTEGER_ROWS;
    const uint8_t *hazards = tile->hazards;
    uintptr_t ahead = tile->ahead;
    do {
        int64_t k = 0;
        do {
            Ints weights[INTEGER_VECTORS];
#pragma GCC unroll 4
            for (int v = 0; v < vectors; v++)
                weights[v] = load_weights(panel + v * LANES * LANE_TERMS);
            if (SUMS_PAIRS && __builtin_expect(*hazards++, 0)) {
#pragma GCC unroll 4
                for (int v = 0; v < vectors; v++)
                    if (hazards[-1] >> v & 1)
                        weights[v] = add_second_of_pairs(rows, k, weights[v], sums, height, v);
            }
#pragma GCC unroll 8
            for (int r = 0; r < height; r++) {
                Ints operands = splat_four_bytes(rows[r] + k);
#pragma GCC unroll 4
                for (int v = 0; v < vectors; v++)
                    sums[r][v] = add_operand_products(sums[r][v], operands, weights[v]);
            }
            __builtin_prefetch((const void *)ahead, 0, 2);
            ahead += (uintptr_t)ahead_step;
            panel += vectors * LANES * LANE_TERMS;
        } while ((k += 4) < bytes);
    } while ((rows += INTEGER_ROWS) < end);
#pragma GCC unroll 8
    for (int r = 0; r < height; r++) {
#pragma GCC unroll 4
        for (int v = 0; v < vectors; v++) result[r][v] = sums[r][v];
    }
}

INLINE void multiply_any_height(const IntegerTile *tile, IntegerSums sums, int vectors) {
    _Static_assert(INTEGER_ROWS == 6, "one case for each height");
    switch (tile->height) {
    case 1: multiply_fixed(tile, sums, 1, vectors); break;
    case 2: multiply_fixed(tile, sums, 2, vectors); break;
    case 3: multiply_fixed(tile, sums, 3, vectors); break;
    case 4: multiply_fixed(tile, sums, 4, vectors); break;
    case 5: multiply_fixed(tile, sums, 5, vectors); break;
    default: multiply_fixed(tile, sums, 6, vectors); break;
    }
}

void multiply_integer_tile(const IntegerTile *tile, IntegerSums sums) {
    int vectors = (tile->width + LANES - 1) / LANES;
    if (vectors == INTEGER_VECTORS) multiply_any_height(tile, sums, INTEGER_VECTORS);
    else if (vectors == 1) multiply_any_height(tile, sums, 1);
    else if (INTEGER_VECTORS > 2 && vectors == 2) multiply_any_height(tile, sums, 2);
    else if (INTEGER_VECTORS > 3) multiply_any_height(tile, sums, 3);
}

#if defined(USE_VNNI)
typedef Ints ChannelSums;

INLINE ChannelSums add_channel_terms(ChannelSums sums, Ints codes, Vector weights) {
    return add_code_products(sums, codes, __builtin_convertvector(weights, Ints) & 0xffff);
}
#else
typedef Vector ChannelSums;

INLINE ChannelSums add_channel_terms(ChannelSums sums, Ints codes, Vector weights) {
    return multiply_add(as_floats(codes), weights, sums);
}
#endif

/* One vector of channels. Rows past the tile's height repeat another, so all can be read. */
INLINE void multiply_channels(const IntegerTile *tile, IntegerSums result, int v, int64_t channel,
                              int64_t count, bool is_signed) {
    const float *weights = (const float *)tile->panel + v * tile->taps * LANES;
    ChannelSums sums[INTEGER_ROWS] = {0};
    for (int64_t tap = 0; tap < tile->taps; tap++) {
        const char *const *rows = tile->rows + tap * INTEGER_ROWS;
        Vector weight = load(weights + tap * LANES);
#pragma GCC unroll 8
        for (int r = 0; r < INTEGER_ROWS; r++)
            sums[r] =
                add_channel_terms(sums[r], load_bytes(rows[r] + channel, count, is_signed), weight);
    }
    Ints start = load_ints(tile->start + v * LANES);
#pragma GCC unroll 8
    for (int r = 0; r < INTEGER_ROWS; r++)
        result[r][v] = add_wrapping(start, __builtin_convertvector(sums[r], Ints));
}

void multiply_depthwise_tile(const IntegerTile *tile, int64_t channel, bool is_signed,
                             IntegerSums sums) {
    for (int v = 0; v * LANES < tile->width; v++, channel += LANES) {
        int64_t count = tile->width - v * LANES;
        if (count < LANES) multiply_channels(tile, sums, v, channel, count, is_signed);
        else if (is_signed) multiply_channels(tile, sums, v, channel, LANES, true);
        else multiply_channels(tile, sums, v, channel, LANES, false);
    }
}
