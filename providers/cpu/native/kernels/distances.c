/* Differences are taken one by one, since a matrix product cancels badly far from the origin. */
#include "kernels/distances.h"

#include "simd/vector.h"

enum { PANEL = POINT_PANEL_VECTORS * LANES, TILE_ROWS = 4 };

typedef struct {
    const float *input, *panel;
    float *output;
    int64_t features, stride;
    int64_t count; /* of the panel's points */
} Tile;

INLINE Vector with_term(Measure measure, Vector sum, Vector x, Vector point) {
    switch (measure) {
    case MEASURE_PRODUCT: return multiply_add(x, point, sum);
    case MEASURE_SQUARES: return multiply_add(x - point, x - point, sum);
    case MEASURE_MAGNITUDES: return sum + magnitude(x - point);
    }
    return sum;
}

INLINE void measure_tile(Measure measure, int rows, Tile tile) {
    Vector sums[TILE_ROWS][POINT_PANEL_VECTORS] = {0};
    for (int64_t feature = 0; feature < tile.features; feature++)
        for (int r = 0; r < rows; r++)
            for (int v = 0; v < POINT_PANEL_VECTORS; v++)
                sums[r][v] =
                    with_term(measure, sums[r][v], splat(tile.input[r * tile.features + feature]),
                              load(tile.panel + feature * PANEL + v * LANES));
    for (int r = 0; r < rows; r++)
        for (int v = 0; v < POINT_PANEL_VECTORS; v++)
            if (v * LANES < tile.count)
                store_some(tile.output + r * tile.stride + v * LANES, sums[r][v],
                           min_of(LANES, tile.count - v * LANES));
}

INLINE void measure_panels(Measure measure, const Points *points, const float *panels,
                           const float *input, int64_t rows, float *output) {
    const int64_t features = points->features, stride = points->count;
    for (int64_t first = 0; first < stride; first += PANEL) {
        for (int64_t row = 0; row < rows;) {
            Tile tile = {.input = input + row * features,
                         .panel = panels + first * features,
                         .output = output + row * stride + first,
                         .features = features,
                         .stride = stride,
                         .count = stride - first};
            bool is_full = row + TILE_ROWS <= rows;
            if (is_full) measure_tile(measure, TILE_ROWS, tile);
            else measure_tile(measure, 1, tile);
            row += is_full ? TILE_ROWS : 1;
        }
    }
}

void measure_rows(const Run *run, const Points *points, const float *input, int64_t rows,
                  float *output) {
    const float *panels = at(run, points->panels);
    if (points->measure == MEASURE_PRODUCT)
        measure_panels(MEASURE_PRODUCT, points, panels, input, rows, output);
    else if (points->measure == MEASURE_SQUARES)
        measure_panels(MEASURE_SQUARES, points, panels, input, rows, output);
    else measure_panels(MEASURE_MAGNITUDES, points, panels, input, rows, output);
}

typedef struct {
    const DistancesArgs *args;
    const Run *run;
} Distances;

static void measure_blocks(const void *context, int64_t begin, int64_t end, int thread) {
    const Distances *job = context;
    const Points *points = &job->args->points;
    const float *input = at(job->run, job->args->input);
    float *output = at(job->run, job->args->output);
    (void)thread;
    for (int64_t row = begin * POINT_BLOCK_ROWS; begin++ < end; row += POINT_BLOCK_ROWS)
        measure_rows(job->run, points, input + row * points->features,
                     min_of(POINT_BLOCK_ROWS, job->args->rows - row), output + row * points->count);
}

Status epkit_distances(const DistancesArgs *args, Run *run) {
    Distances job = {args, run};
    return run_ranges(run, ceil_div(args->rows, POINT_BLOCK_ROWS),
                      POINT_BLOCK_ROWS * nanoseconds_to_measure(&args->points), measure_blocks,
                      &job);
}
