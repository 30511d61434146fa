/* With few output channels, vectors across them would be nearly empty. These run along the depth.
 */
#include "kernels/pixels.h"

enum { TILES_AT_ONCE = 16 };

typedef struct {
    Pixels pixels;
    const Run *run;
    int64_t rows;
} ThinConv;

INLINE void add_terms(Vector sums[TILE_ROWS], const float *const *rows, const float *weights,
                      int64_t k, int64_t count) {
    Vector weight = load_some(weights + k, count);
#pragma GCC unroll 8
    for (int r = 0; r < TILE_ROWS; r++)
        sums[r] = multiply_add(load_some(rows[r] + k, count), weight, sums[r]);
}

/* One channel of TILE_ROWS pixels. Its results lie LANES apart. */
static void sum_channel(const float *const *rows, const float *weights, int64_t taps, int64_t depth,
                        float *results) {
    Vector sums[TILE_ROWS] = {{0}};
    for (int64_t tap = 0; tap < taps; tap++, rows += TILE_ROWS, weights += depth) {
        int64_t k = 0;
        for (; k + LANES <= depth; k += LANES) add_terms(sums, rows, weights, k, LANES);
        if (k < depth) add_terms(sums, rows, weights, k, depth - k);
    }
#pragma GCC unroll 8
    for (int r = 0; r < TILE_ROWS; r++) results[r * LANES] = sum_of_lanes(sums[r]);
}

static void sum_tile(const ThinConv *job, int64_t row, int height, float *results) {
    const ConvArgs *args = job->pixels.args;
    const float *rows[THIN_TAPS * TILE_ROWS], *weights = at(job->run, args->packed);
    int64_t taps = job->pixels.footprint.taps;
    locate_pixels(&job->pixels, row, height, 0, taps, 0, rows);
    for (int r = height; r < TILE_ROWS; r++)
        for (int64_t tap = 0; tap < taps; tap++) rows[tap * TILE_ROWS + r] = job->pixels.zeros;
    for (int64_t column = 0; column < args->columns; column++)
        sum_channel(rows, weights + column * taps * args->depth, taps, args->depth,
                    results + column);
}

static void convolve_range(const void *context, int64_t begin, int64_t end, int thread) {
    const ThinConv *job = context;
    const ConvArgs *args = job->pixels.args;
    float results[TILES_AT_ONCE * TILE_ROWS * LANES];
    (void)thread;
    for (int64_t band = begin; band < end; band++) {
        int64_t first = band * TILES_AT_ONCE * TILE_ROWS;
        int64_t count = min_of(TILES_AT_ONCE * TILE_ROWS, job->rows - first);
        for (int64_t r = 0; r < count; r += TILE_ROWS)
            sum_tile(job, first + r, (int)min_of(TILE_ROWS, count - r), results + r * LANES);
        Finish finish = finish_at(job->run, &args->epilogue, first, 0);
        float *output = (float *)at(job->run, args->output) + first * args->output_stride;
        for (int64_t r = 0; r < count; r++) {
            Vector sums = load_some(results + r * LANES, args->columns);
            store_some(output + r * args->output_stride,
                       finish_vector(&finish, sums, r, 0, args->columns), args->columns);
        }
        finish_stored(&finish, output, count, args->columns, args->output_stride);
    }
}

Status epkit_thin_conv(const ConvArgs *args, Run *run) {
    ThinConv job = {.run = run, .rows = pixel_count(args)};
    find_pixels(args, run, &job.pixels);
    int64_t vectors = args->columns * job.pixels.footprint.taps * ceil_div(args->depth, LANES);
    return run_ranges(run, ceil_div(job.rows, TILES_AT_ONCE * TILE_ROWS),
                      TILES_AT_ONCE * TILE_ROWS * (4 + 0.3 * (double)vectors), convolve_range,
                      &job);
}
