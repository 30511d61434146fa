#include "kernels/integer_depthwise.h"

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

INLINE int quads_of(int kernel) { return (int)ceil_div(kernel, QUAD_LINES) * kernel; }

const Ints *arrange_quads(const IntegerProductArgs *args, Strip *strip, Quads quads) {
    const int kernel = (int)args->window[2].kernel, taps = kernel * kernel;
    const int64_t vectors = ceil_div(strip->width, LANES);
    const Ints *weights = (const Ints *)strip->weights;
    if (!HAS_DOT_PRODUCT || taps_of(args) != taps) return NULL;
    Bits offset_weights = {0};
    for (int64_t i = 0; i < vectors * taps; i++) offset_weights |= (Bits)weights[i] + 128;
    if (any_lane(offset_weights > 255)) return NULL;
    const int32_t shift = operand_shift(args->code_type);
    Ints *quad = quads;
    for (int64_t v = 0; v < vectors; v++, weights += taps) {
        Ints start = load_ints(strip->start + v * LANES);
        for (int line = 0; line < kernel; line += QUAD_LINES) {
            for (int j = 0; j < kernel; j++, quad++) {
                Ints bytes = {0};
                for (int i = 0; i < QUAD_LINES && line + i < kernel; i++)
                    bytes |= (weights[(line + i) * kernel + j] & 255) << 8 * i;
                *quad = bytes;
            }
        }
        for (int tap = 0; shift && tap < taps; tap++)
            start = add_wrapping(start, weights[tap] * -shift);
        store_ints(strip->start + v * LANES, start);
    }
    return quads;
}

/* One vector of channels of one tile. `offset` leads to it from the tile's pointers. */
typedef struct {
    int v;
    int64_t offset, count;
    bool is_signed;
} Channels;

/* `kernel` and `stride` are constants, so the sums stay in registers. */
INLINE void slide_in_floats(const IntegerTile *tile, int kernel, int stride, Channels own,
                            Ints result[SLIDING_ROWS]) {
    const int32_t *weights = (const int32_t *)tile->panel + own.v * tile->taps * LANES;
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
            Vector x = as_floats(load_bytes(inputs[q] + own.offset, own.count, own.is_signed));
#pragma GCC unroll 8
            for (int r = 0; r < SLIDING_ROWS; r++) {
                int j = q - r * stride;
                if (j >= 0 && j < kernel) sums[r] = multiply_add(x, line[j], sums[r]);
            }
        }
    }
#pragma GCC unroll 8
    for (int r = 0; r < SLIDING_ROWS; r++)
        result[r] = add_wrapping(result[r], __builtin_convertvector(sums[r], Ints));
}

/* One instruction takes the taps of `lines` lines, from `line` on. */
INLINE void slide_in_bytes(const IntegerTile *tile, int kernel, int stride, int line, int lines,
                           Channels own, Ints sums[SLIDING_ROWS]) {
    const int span = (int)sliding_span(kernel, stride);
    const Ints *quads = tile->quads + own.v * quads_of(kernel) + line / QUAD_LINES * kernel;
    const char *const *inputs = tile->rows + line * span;
    KEEP_IN_REGISTER(inputs);
#pragma GCC unroll 32
    for (int q = 0; q < span; q++) {
        Ints x = {0};
#pragma GCC unroll 4
        for (int i = 0; i < lines; i++)
            x = insert_bytes(x, inputs[i * span + q] + own.offset, own.count, i);
        if (own.is_signed != OPERAND_IS_SIGNED) x ^= 0x00808080;
#pragma GCC unroll 8
        for (int r = 0; r < SLIDING_ROWS; r++) {
            int j = q - r * stride;
            if (j >= 0 && j < kernel) sums[r] = add_operand_products(sums[r], x, quads[j]);
        }
    }
}

/* Where the results go: as codes if there are `tiles`, and else as sums. */
typedef struct {
    const CodedTiles *tiles;
    Ints (*sums)[TILE_COLUMNS / LANES];
} Results;

INLINE void slide_channels(const IntegerTile *tile, int kernel, int stride, Channels own,
                           Ints sums[SLIDING_ROWS]) {
#pragma GCC unroll 8
    for (int r = 0; r < SLIDING_ROWS; r++) sums[r] = load_ints(tile->start + own.v * LANES);
    if (HAS_DOT_PRODUCT && tile->quads) {
        slide_in_bytes(tile, kernel, stride, 0, QUAD_LINES, own, sums);
        if (kernel > QUAD_LINES)
            slide_in_bytes(tile, kernel, stride, QUAD_LINES, kernel - QUAD_LINES, own, sums);
    } else {
        slide_in_floats(tile, kernel, stride, own, sums);
    }
}

INLINE void slide_tile(const IntegerTile *tile, int kernel, int stride, int row, Channels own,
                       Results results) {
    Ints sums[SLIDING_ROWS];
    slide_channels(tile, kernel, stride, own, sums);
    if (!results.tiles) {
#pragma GCC unroll 8
        for (int r = 0; r < SLIDING_ROWS; r++) results.sums[r][own.v] = sums[r];
        return;
    }
    Coder coder = coder_at(results.tiles->target, &results.tiles->place, row, own.v, 1);
    write_column_of_codes(&coder, sums, tile->height, own.count);
}

INLINE void slide(const IntegerTile *tile, int kernel, int stride, int64_t channel, bool is_signed,
                  Results results) {
    const int rows = results.tiles ? results.tiles->place.height : 1;
    for (int row = 0; row < rows; row += SLIDING_ROWS) {
        const int64_t first = channel + (results.tiles ? row * results.tiles->row_shift : 0);
        for (int v = 0; v * LANES < tile->width; v++) {
            const int64_t count = tile->width - v * LANES, offset = first + v * LANES;
            if (count < LANES)
                slide_tile(tile, kernel, stride, row, (Channels){v, offset, count, is_signed},
                           results);
            else if (is_signed)
                slide_tile(tile, kernel, stride, row, (Channels){v, offset, LANES, true}, results);
            else
                slide_tile(tile, kernel, stride, row, (Channels){v, offset, LANES, false}, results);
        }
    }
}

INLINE void slide_any(const IntegerTile *tile, const WindowAxis *across, int64_t channel,
                      bool is_signed, Results results) {
    if (across->kernel == 3 && across->stride == 1) slide(tile, 3, 1, channel, is_signed, results);
    else if (across->kernel == 3) slide(tile, 3, 2, channel, is_signed, results);
    else if (across->stride == 1) slide(tile, 5, 1, channel, is_signed, results);
    else slide(tile, 5, 2, channel, is_signed, results);
}

void slide_depthwise_tile(const IntegerTile *tile, const WindowAxis *across, int64_t channel,
                          bool is_signed, IntegerSums sums) {
    slide_any(tile, across, channel, is_signed, (Results){NULL, sums});
}

void slide_to_codes(const IntegerTile *tile, const WindowAxis *across, int64_t channel,
                    bool is_signed, const CodedTiles *tiles) {
    const CodedTiles own = *tiles;
    if (HAS_DOT_PRODUCT) slide_any(tile, across, channel, is_signed, (Results){&own, NULL});
}
