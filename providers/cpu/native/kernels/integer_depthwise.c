#include "kernels/integer_depthwise.h"

#include "simd/bytes.h"

enum { WIDEST_SLIDING = 5 };

/* One vector of channels. Rows past the tile's height repeat another, so all can be read. */
INLINE void multiply_channels(const IntegerTile *tile, IntegerSums result, int v, int64_t channel,
                              int64_t count, bool is_signed) {
    const int32_t *weights = (const int32_t *)tile->panel + v * tile->taps * LANES;
    const char *const *rows = tile->rows, *const *end = rows + tile->taps * INTEGER_ROWS;
    Ints sums[INTEGER_ROWS];
#pragma GCC unroll 8
    for (int r = 0; r < INTEGER_ROWS; r++) sums[r] = load_ints(tile->start + v * LANES);
    for (; rows < end; rows += INTEGER_ROWS, weights += LANES) {
        Ints weight = load_ints(weights);
#pragma GCC unroll 8
        for (int r = 0; r < INTEGER_ROWS; r++)
            sums[r] =
                add_code_products(sums[r], load_bytes(rows[r] + channel, count, is_signed), weight);
    }
#pragma GCC unroll 8
    for (int r = 0; r < INTEGER_ROWS; r++) result[r][v] = sums[r];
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

/* One vector of channels. `kernel` and `stride` are constants, so the sums stay in registers. */
INLINE void slide_channels(const IntegerTile *tile, int kernel, int stride, IntegerSums result,
                           int v, int64_t channel, int64_t count, bool is_signed) {
    const int32_t *weights = (const int32_t *)tile->panel + v * tile->taps * LANES;
    const int span = (int)sliding_span(kernel, stride);
    const char *const *inputs = tile->rows;
    Vector sums[SLIDING_ROWS] = {{0}};
    for (int64_t tap = 0; tap < tile->taps; tap += kernel, inputs += span) {
        Vector line[WIDEST_SLIDING];
#pragma GCC unroll 8
        for (int j = 0; j < kernel; j++)
            line[j] = as_floats(load_ints(weights + (tap + j) * LANES));
#pragma GCC unroll 32
        for (int q = 0; q < span; q++) {
            Vector x = as_floats(load_bytes(inputs[q] + channel, count, is_signed));
#pragma GCC unroll 8
            for (int r = 0; r < SLIDING_ROWS; r++) {
                int j = q - r * stride;
                if (j >= 0 && j < kernel) sums[r] = multiply_add(x, line[j], sums[r]);
            }
        }
    }
    const Ints start = load_ints(tile->start + v * LANES);
#pragma GCC unroll 8
    for (int r = 0; r < SLIDING_ROWS; r++)
        result[r][v] = add_wrapping(start, __builtin_convertvector(sums[r], Ints));
}

INLINE void slide(const IntegerTile *tile, int kernel, int stride, int64_t channel, bool is_signed,
                  IntegerSums sums) {
    for (int v = 0; v * LANES < tile->width; v++, channel += LANES) {
        int64_t count = tile->width - v * LANES;
        if (count < LANES) slide_channels(tile, kernel, stride, sums, v, channel, count, is_signed);
        else if (is_signed) slide_channels(tile, kernel, stride, sums, v, channel, LANES, true);
        else slide_channels(tile, kernel, stride, sums, v, channel, LANES, false);
    }
}

void slide_depthwise_tile(const IntegerTile *tile, const WindowAxis *across, int64_t channel,
                          bool is_signed, IntegerSums sums) {
    if (across->kernel == 3 && across->stride == 1) slide(tile, 3, 1, channel, is_signed, sums);
    else if (across->kernel == 3) slide(tile, 3, 2, channel, is_signed, sums);
    else if (across->stride == 1) slide(tile, 5, 1, channel, is_signed, sums);
    else slide(tile, 5, 2, channel, is_signed, sums);
}
