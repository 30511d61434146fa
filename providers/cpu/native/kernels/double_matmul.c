/* A task takes a few columns of some rows. It walks the depth a piece at a time, with that piece of
 * the right side in the nearest cache. */
#include <stdalign.h>

#include "abi/doubles.h"
#include "kernels/patch.h"
#include "simd/doubles.h"

enum { TILE_VECTORS = LANES == 16 ? 4 : 2, TILE_ROWS = 6, PANEL = TILE_VECTORS * DOUBLE_LANES };
enum { PIECE = 4096 / PANEL, TASK_ROWS = 32 * TILE_ROWS };

typedef struct {
    const DoubleMatMulArgs *args;
    const Run *run;
    int64_t panels, height, blocks;
} Multiplying;

typedef struct {
    const double *left, *right;
    double *output;
    int64_t left_row, left_step, right_step, output_row;
    int64_t depth, width;
    bool is_first;
} Tile;

INLINE void multiply_fixed(Tile tile, int rows, int vectors) {
    Doubles sums[TILE_ROWS][TILE_VECTORS] = {0};
    for (int64_t k = 0; k < tile.depth; k++) {
#pragma GCC unroll 8
        for (int r = 0; r < rows; r++) {
            const double a = tile.left[r * tile.left_row + k * tile.left_step];
#pragma GCC unroll 4
            for (int v = 0; v < vectors; v++) {
                Doubles b =
                    load_doubles(tile.right + k * tile.right_step + v * DOUBLE_LANES, DOUBLE_LANES);
                sums[r][v] = multiply_add_doubles(a, b, sums[r][v]);
            }
        }
    }
#pragma GCC unroll 8
    for (int r = 0; r < rows; r++) {
#pragma GCC unroll 4
        for (int v = 0; v < vectors; v++) {
            double *target = tile.output + r * tile.output_row + v * DOUBLE_LANES;
            const int64_t count = min_of(DOUBLE_LANES, max_of(tile.width - v * DOUBLE_LANES, 0));
            if (!tile.is_first) sums[r][v] += load_doubles(target, count);
            store_doubles(target, sums[r][v], count);
        }
    }
}

INLINE void multiply_rows(Tile *tile, int64_t *left_over, int rows, int vectors) {
    for (; *left_over >= rows; *left_over -= rows) {
        multiply_fixed(*tile, rows, vectors);
        tile->left += rows * tile->left_row;
        tile->output += rows * tile->output_row;
    }
}

INLINE void multiply_piece(Tile tile, int64_t rows, int vectors) {
    multiply_rows(&tile, &rows, TILE_ROWS, vectors);
    multiply_rows(&tile, &rows, 2, vectors);
    multiply_rows(&tile, &rows, 1, vectors);
}

static void multiply_panel(Tile tile, int64_t rows, int64_t column_stride) {
    alignas(64) double packed[PIECE * PANEL];
    const int64_t used = tile.width <= DOUBLE_LANES ? DOUBLE_LANES : PANEL;
    if (column_stride != 1 || tile.width != used || rows > TILE_ROWS) {
        if (tile.width != used) memset(packed, 0, (size_t)(tile.depth * used) * sizeof(double));
        Patch patch = {(const char *)tile.right,
                       (char *)packed,
                       {tile.depth, tile.right_step, used},
                       {tile.width, column_stride, 1}};
        copy_patch(&patch, sizeof(double));
        tile.right = packed, tile.right_step = used;
    }
    if (used == PANEL) multiply_piece(tile, rows, TILE_VECTORS);
    else multiply_piece(tile, rows, 1);
}

static void multiply_range(const void *context, int64_t begin, int64_t end, int thread) {
    const Multiplying *job = context;
    const DoubleMatMulArgs *args = job->args;
    const int64_t *a = args->left.strides, *b = args->right.strides;
    const double *left = at(job->run, args->left.data), *right = at(job->run, args->right.data);
    double *output = at(job->run, args->output);
    (void)thread;
    for (int64_t index = begin; index < end; index++) {
        const int64_t column = index % job->panels * PANEL, block = index / job->panels;
        const int64_t row = block % job->blocks * job->height, matrix = block / job->blocks;
        for (int64_t k = 0; k < max_of(args->depth, 1); k += PIECE) {
            Tile tile = {.left = left + matrix * a[0] + row * a[1] + k * a[2],
                         .right = right + matrix * b[0] + k * b[1] + column * b[2],
                         .output = output + (matrix * args->rows + row) * args->columns + column,
                         .left_row = a[1],
                         .left_step = a[2],
                         .right_step = b[1],
                         .output_row = args->columns,
                         .depth = min_of(PIECE, args->depth - k),
                         .width = min_of(PANEL, args->columns - column),
                         .is_first = k == 0};
            multiply_panel(tile, min_of(job->height, args->rows - row), b[2]);
        }
    }
}

Status epkit_double_matmul(const DoubleMatMulArgs *args, Run *run) {
    const int64_t height = round_up(even_part(args->rows, TASK_ROWS), TILE_ROWS);
    Multiplying job = {args, run, ceil_div(args->columns, PANEL), height,
                       ceil_div(args->rows, height)};
    return run_ranges(run, args->matrices * job.blocks * job.panels,
                      20 + 0.15 * TILE_VECTORS * (double)(height * args->depth), multiply_range,
                      &job);
}
