/* The core of every float product: a few rows, read in place, times panels of packed columns. */
#pragma once
#include "kernels/finish.h"
#include "kernels/panels.h"

/* The sums, one row of the panel and one broadcast fill the vector registers. */
enum {
    TILE_ROWS = 6,
#if LANES == 16 || defined(__aarch64__)
    TILE_VECTORS = 4,
#else
    TILE_VECTORS = 2,
#endif
    PANEL_WIDTH = TILE_VECTORS * LANES,
};

typedef Vector Sums[TILE_ROWS][TILE_VECTORS];

/* `height` and `vectors` must be constants in each copy of these, to keep the sums in registers. */
INLINE void clear_sums(Sums sums, int height, int vectors) {
#pragma GCC unroll 8
    for (int r = 0; r < height; r++) {
#pragma GCC unroll 4
        for (int v = 0; v < vectors; v++) sums[r][v] = splat(0.0f);
    }
}

/* Element `k` of each row, times one row of a panel. */
INLINE void add_term(Sums sums, const float *const *rows, int64_t k, Panels panel_row, int height,
                     int vectors) {
    Vector columns[TILE_VECTORS];
#pragma GCC unroll 4
    for (int v = 0; v < vectors; v++) columns[v] = load_panels(panel_row, v * LANES);
#pragma GCC unroll 8
    for (int r = 0; r < height; r++) {
        Vector left = splat(rows[r][k]);
#pragma GCC unroll 4
        for (int v = 0; v < vectors; v++) sums[r][v] = multiply_add(left, columns[v], sums[r][v]);
    }
}

typedef struct {
    /* TILE_ROWS pointers for each tap, each to `depth` floats. A null first one skips the tap. */
    const float *const *rows;
    int64_t taps;
    int64_t depth;
    Panels panel; /* taps * depth rows, of `width` rounded up to whole vectors */
    float *output;
    int64_t output_stride;
    int height;
    int width;
    /* More panels of this width follow the first, as their outputs do. Each reads the rows
     * `shift` floats further on, as a convolution's groups do. */
    int64_t more_panels, shift;
    /* Likewise more rows, a multiple of the height. Each lies `row_shift` floats past the last. */
    int64_t more_rows, row_shift;
    bool accumulate;      /* whether the output holds earlier partial sums */
    const Finish *finish; /* null for partial sums */
    uintptr_t ahead;      /* memory to fetch meanwhile, moving `ahead_step` bytes a panel row */
    int64_t ahead_step;
} Tile;

void multiply_tile(const Tile *tile);

/* Floats that a packed matrix takes. */
INLINE int64_t packed_size(int64_t depth, int64_t columns) {
    return depth * round_up(columns, LANES);
}

/* Up to TILE_ROWS rows times a whole packed matrix, on this thread. */
void multiply_rows(const float *left, int64_t left_stride, int height, const float *packed,
                   int64_t depth, int64_t columns, float *output, int64_t output_stride);
