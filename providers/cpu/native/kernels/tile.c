#include "kernels/tile.h"

/* Where one of a tile's panels starts. */
typedef struct {
    const char *panel;
    int64_t k, column;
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

/* Adds a block of memory to the sums, or multiplies them by it. Its rows lie `stride` apart. */
INLINE void combine(Sums sums, int height, int vectors, int64_t last, const float *source,
                    int64_t stride, bool multiplies) {
#pragma GCC unroll 8
    for (int r = 0; r < height; r++) {
#pragma GCC unroll 4
        for (int v = 0; v < vectors; v++) {
            Vector x = load_some(source + r * stride + v * LANES, v == vectors - 1 ? last : LANES);
            sums[r][v] = multiplies ? sums[r][v] * x : sums[r][v] + x;
        }
    }
}

INLINE void finish_sums(const Finish *finish, int64_t column, Sums sums, int height, int vectors,
                        int64_t last) {
    if (finish->scale) combine(sums, height, vectors, last, finish->scale + column, 0, true);
    if (finish->bias) combine(sums, height, vectors, last, finish->bias + column, 0, false);
    if (finish->residual)
        combine(sums, height, vectors, last, finish->residual + column, finish->residual_stride,
                false);
    if (finish->low == -INFINITY && finish->high == INFINITY) return;
#pragma GCC unroll 8
    for (int r = 0; r < height; r++) {
#pragma GCC unroll 4
        for (int v = 0; v < vectors; v++) sums[r][v] = clamp(sums[r][v], finish->low, finish->high);
    }
}

/* The last vector has `last` columns. */
INLINE void write_back(const Tile *tile, int64_t column, Sums sums, int height, int vectors,
                       int64_t last) {
    const int64_t stride = tile->output_stride;
    float *const output = tile->output + column;
    if (tile->accumulate) combine(sums, height, vectors, last, output, stride, false);
    if (tile->finish) finish_sums(tile->finish, column, sums, height, vectors, last);
#pragma GCC unroll 8
    for (int r = 0; r < height; r++) {
#pragma GCC unroll 4
        for (int v = 0; v < vectors; v++)
            store_some(output + r * stride + v * LANES, sums[r][v],
                       v == vectors - 1 ? last : LANES);
    }
}

INLINE void prefetch_rows(const float *first, int64_t stride, int height, int vectors) {
    for (int r = 0; r < height; r++)
        for (int column = 0; column < vectors * LANES; column += 16)
            __builtin_prefetch(first + r * stride + column);
}

/* The output and the residuals are seldom near, and there is time to get them while multiplying. */
INLINE void prefetch_targets(const Tile *tile, int64_t column, int height, int vectors) {
    const Finish *finish = tile->finish;
    for (int r = 0; r < height; r++)
        prefetch_to_write(tile->output + column + r * tile->output_stride, vectors * LANES);
    if (finish && finish->residual)
        prefetch_rows(finish->residual + column, finish->residual_stride, height, vectors);
    if (finish && finish->late_residual)
        prefetch_rows(finish->late_residual + column, finish->late_residual_stride, height,
                      vectors);
}

INLINE void multiply_panel(const Tile *tile, Cursor *cursor, int height, int vectors) {
    const int64_t last = tile->width - (vectors - 1) * LANES;
    Sums sums;
    clear_sums(sums, height, vectors);
    prefetch_targets(tile, cursor->column, height, vectors);
    accumulate(tile, cursor, sums, height, vectors);
    if (last == LANES) write_back(tile, cursor->column, sums, height, vectors, LANES);
    else write_back(tile, cursor->column, sums, height, vectors, last);
}

INLINE void multiply_fixed(const Tile *tile, int height, int vectors) {
    Cursor cursor = {.panel = tile->panel.data, .ahead = tile->ahead};
    for (int64_t left = tile->more_panels; left >= 0; left--) {
        __asm__("" : "+r"(tile)); /* or GCC works out every address beforehand, and spills them */
        multiply_panel(tile, &cursor, height, vectors);
        cursor.k += tile->shift;
        cursor.column += tile->width;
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
        finish_stored(tile->finish, tile->output, tile->height,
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
