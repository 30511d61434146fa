#include "kernels/tile.h"

#include "simd/registers.h"

/* Where one of a tile's panels starts. */
typedef struct {
    const char *panel;
    int64_t k, row, column;
    uintptr_t ahead;
} Cursor;

/* `type` is a constant in each copy of this. */
INLINE void accumulate_as(PanelType type, const Tile *tile, Cursor *cursor, Sums sums, int height,
                          int vectors) {
    const int64_t end = cursor->k + tile->depth, row_bytes = bytes_of(type, vectors * LANES);
    for (int64_t tap = 0; tap < tile->taps; tap++) {
        const float *const *rows = tile->rows + tap * TILE_ROWS;
        if (!rows[0]) {
            cursor->panel += tile->depth * row_bytes;
            continue;
        }
#pragma GCC unroll 2
        for (int64_t k = cursor->k; k < end; k++) {
            add_term(sums, rows, k, (Panels){cursor->panel, type}, height, vectors);
            __builtin_prefetch((const void *)cursor->ahead, 0, 2);
            cursor->ahead += (uintptr_t)tile->ahead_step;
            cursor->panel += row_bytes;
        }
    }
}

INLINE void accumulate(const Tile *tile, Cursor *cursor, Sums sums, int height, int vectors) {
    const PanelType type = tile->panel.type;
    if (type == PANELS_FLOAT32) accumulate_as(PANELS_FLOAT32, tile, cursor, sums, height, vectors);
    else if (type == PANELS_FLOAT16)
        accumulate_as(PANELS_FLOAT16, tile, cursor, sums, height, vectors);
    else accumulate_as(PANELS_BFLOAT16, tile, cursor, sums, height, vectors);
}

/* Adds one number for each column to the sums, or multiplies them by it. */
INLINE void combine_columns(Sums sums, int height, int vectors, int64_t last, const float *source,
                            bool multiplies) {
#pragma GCC unroll 4
    for (int v = 0; v < vectors; v++) {
        Vector x = load_some(source + v * LANES, v == vectors - 1 ? last : LANES);
#pragma GCC unroll 8
        for (int r = 0; r < height; r++) sums[r][v] = multiplies ? sums[r][v] * x : sums[r][v] + x;
    }
}

/* Adds a block of memory, whose rows lie `stride` apart. */
INLINE void add_block(Sums sums, int height, int vectors, int64_t last, const float *source,
                      int64_t stride) {
#pragma GCC unroll 8
    for (int r = 0; r < height; r++, source += stride) {
        KEEP_IN_REGISTER(source);
#pragma GCC unroll 4
        for (int v = 0; v < vectors; v++)
            sums[r][v] += load_some(source + v * LANES, v == vectors - 1 ? last : LANES);
    }
}

INLINE void bound_sums(Sums sums, int height, int vectors, float bound, bool is_upper) {
#pragma GCC unroll 24
    for (int i = 0; i < height * vectors; i++) {
        Vector *sum = &sums[i / vectors][i % vectors];
        *sum = is_upper ? at_most(*sum, splat(bound)) : at_least(*sum, splat(bound));
    }
}

INLINE int64_t corner_of(const Cursor *cursor, int64_t stride) {
    return cursor->row * stride + cursor->column;
}

INLINE void finish_sums(const Finish *finish, const Cursor *cursor, Sums sums, int height,
                        int vectors, int64_t last) {
    if (finish->scale)
        combine_columns(sums, height, vectors, last, finish->scale + cursor->column, true);
    if (finish->bias)
        combine_columns(sums, height, vectors, last, finish->bias + cursor->column, false);
    if (finish->residual)
        add_block(sums, height, vectors, last,
                  finish->residual + corner_of(cursor, finish->residual_stride),
                  finish->residual_stride);
    if (finish->low > -INFINITY) bound_sums(sums, height, vectors, finish->low, false);
    if (finish->high < INFINITY) bound_sums(sums, height, vectors, finish->high, true);
}

/* The last vector has `last` columns. */
INLINE void write_back(const Tile *tile, const Cursor *cursor, Sums sums, int height, int vectors,
                       int64_t last) {
    const int64_t stride = tile->output_stride;
    float *output = tile->output + corner_of(cursor, stride);
    if (tile->accumulate) add_block(sums, height, vectors, last, output, stride);
    if (tile->finish) finish_sums(tile->finish, cursor, sums, height, vectors, last);
#pragma GCC unroll 8
    for (int r = 0; r < height; r++, output += stride) {
        KEEP_IN_REGISTER(output);
#pragma GCC unroll 4
        for (int v = 0; v < vectors; v++)
            store_some(output + v * LANES, sums[r][v], v == vectors - 1 ? last : LANES);
    }
}

INLINE void prefetch_rows(const float *matrix, int64_t stride, const Cursor *cursor, int height,
                          int vectors, bool to_write) {
    const float *row = matrix + corner_of(cursor, stride);
#pragma GCC unroll 8
    for (int r = 0; r < height; r++, row += stride) {
        KEEP_IN_REGISTER(row);
        if (to_write) prefetch_to_write(row, vectors * LANES);
        else
            for (int column = 0; column < vectors * LANES; column += 16)
                __builtin_prefetch(row + column);
    }
}

/* The output and the residuals are seldom near, and there is time to get them while multiplying. */
INLINE void prefetch_targets(const Tile *tile, const Cursor *cursor, int height, int vectors) {
    const Finish *finish = tile->finish;
    prefetch_rows(tile->output, tile->output_stride, cursor, height, vectors, true);
    if (finish && finish->residual)
        prefetch_rows(finish->residual, finish->residual_stride, cursor, height, vectors, false);
    if (finish && finish->late_residual)
        prefetch_rows(finish->late_residual, finish->late_residual_stride, cursor, height, vectors,
                      false);
}

INLINE void multiply_panel(const Tile *tile, Cursor *cursor, int height, int vectors) {
    const int64_t last = tile->width - (vectors - 1) * LANES;
    Sums sums;
    clear_sums(sums, height, vectors);
    prefetch_targets(tile, cursor, height, vectors);
    accumulate(tile, cursor, sums, height, vectors);
    if (last == LANES) write_back(tile, cursor, sums, height, vectors, LANES);
    else write_back(tile, cursor, sums, height, vectors, last);
}

INLINE void multiply_fixed(const Tile *tile, int height, int vectors) {
    Cursor cursor = {.ahead = tile->ahead};
    for (; cursor.row <= tile->more_rows; cursor.row += height) {
        cursor.panel = tile->panel.data;
        cursor.k = cursor.row * tile->row_shift;
        cursor.column = 0;
        for (int64_t left = tile->more_panels; left >= 0; left--) {
            KEEP_IN_REGISTER(tile);
            multiply_panel(tile, &cursor, height, vectors);
            cursor.k += tile->shift;
            cursor.column += tile->width;
        }
    }
}

INLINE void multiply_any_height(const Tile *tile, int vectors) {
    _Static_assert(TILE_ROWS == 6, "one case for each height");
    switch (tile->height) {
    case 1: multiply_fixed(tile, 1, vectors); break;
    case 2: multiply_fixed(tile, 2, vectors); break;
    case 3: multiply_fixed(tile, 3, vectors); break;
    case 4: multiply_fixed(tile, 4, vectors); break;
    case 5: multiply_fixed(tile, 5, vectors); break;
    default: multiply_fixed(tile, 6, vectors); break;
    }
}

void multiply_tile(const Tile *tile) {
    int vectors = (tile->width + LANES - 1) / LANES;
    if (vectors == TILE_VECTORS) multiply_any_height(tile, TILE_VECTORS);
    else if (vectors == 1) multiply_any_height(tile, 1);
    else if (TILE_VECTORS > 2 && vectors == 2) multiply_any_height(tile, 2);
    else if (TILE_VECTORS > 3) multiply_any_height(tile, 3);
    if (tile->finish)
        finish_stored(tile->finish, tile->output, tile->height + tile->more_rows,
                      (tile->more_panels + 1) * tile->width, tile->output_stride);
}

/* One row times a whole panel and the next, of `vectors`. One alone has too few sums to keep the
 * core busy. */
INLINE void multiply_two_panels(const float *row, const float *packed, int64_t depth, int vectors,
                                float *output) {
    const float *second = packed + depth * PANEL_WIDTH;
    Vector sums[2 * TILE_VECTORS] = {{0}};
    for (int64_t k = 0; k < depth; k++, packed += PANEL_WIDTH, second += vectors * LANES) {
#pragma GCC unroll 8
        for (int v = 0; v < TILE_VECTORS + vectors; v++) {
            const float *weights =
                v < TILE_VECTORS ? packed + v * LANES : second + (v - TILE_VECTORS) * LANES;
            sums[v] = multiply_add(splat(row[k]), load(weights), sums[v]);
        }
    }
#pragma GCC unroll 8
    for (int v = 0; v < TILE_VECTORS + vectors; v++) store(output + v * LANES, sums[v]);
}

void multiply_rows(const float *left, int64_t left_stride, int height, const float *packed,
                   int64_t depth, int64_t columns, float *output, int64_t output_stride) {
    if (height == 1 && (columns == PANEL_WIDTH + LANES || columns == PANEL_WIDTH + 2 * LANES)) {
        if (columns == PANEL_WIDTH + LANES) multiply_two_panels(left, packed, depth, 1, output);
        else multiply_two_panels(left, packed, depth, 2, output);
        return;
    }
    const float *rows[TILE_ROWS];
    for (int r = 0; r < height; r++) rows[r] = left + r * left_stride;
    Tile tile = {.rows = rows,
                 .taps = 1,
                 .depth = depth,
                 .output_stride = output_stride,
                 .height = height,
                 .ahead = (uintptr_t)left};
    for (int64_t column = 0; column < columns; column += PANEL_WIDTH) {
        tile.panel = float_panels(packed + column * depth);
        tile.output = output + column;
        tile.width = (int)min_of(PANEL_WIDTH, columns - column);
        multiply_tile(&tile);
    }
}
