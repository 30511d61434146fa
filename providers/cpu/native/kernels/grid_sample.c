#include "abi/grid_sample.h"

#include <math.h>

#include "simd/vector.h"

typedef struct {
    const GridSampleArgs *args;
    const float *input, *grid;
    float *output;
} Sampling;

/* Along one axis, the pixels on both sides of a point. A pixel of -1 is a zero outside. */
typedef struct {
    int64_t pixel[2];
    float weight[2];
} Neighbors;

INLINE Neighbors neighbors_of(const GridSampleArgs *args, float coordinate, int64_t size) {
    float position = args->aligns_corners ? (coordinate + 1) * (float)(size - 1) / 2
                                          : ((coordinate + 1) * (float)size - 1) / 2;
    /* Far out, it need only stay outside. A NaN gets no further than the weights. */
    if (position < -2) position = -2;
    if (position > 0x1p50f) position = 0x1p50f;
    float floor = floorf(position), fraction = position - floor;
    Neighbors near = {.weight = {1 - fraction, fraction}};
    for (int side = 0; side < 2; side++) {
        int64_t pixel = (isnan(floor) ? 0 : (int64_t)floor) + side;
        int64_t inside = min_of(max_of(pixel, 0), size - 1);
        near.pixel[side] = args->repeats_border || pixel == inside ? inside : -1;
    }
    return near;
}

static void sample_range(const void *context, int64_t begin, int64_t end, int thread) {
    const Sampling *job = context;
    const GridSampleArgs args = *job->args;
    (void)thread;
    for (int64_t point = begin; point < end; point++) {
        Neighbors x = neighbors_of(&args, job->grid[2 * point], args.width);
        Neighbors y = neighbors_of(&args, job->grid[2 * point + 1], args.height);
        const int64_t top = point / args.points * args.height;
        for (int64_t channel = 0; channel < args.channels; channel += LANES) {
            int64_t count = min_of(LANES, args.channels - channel);
            Vector sum = {0};
#pragma GCC unroll 4
            for (int corner = 0; corner < 4; corner++) {
                int64_t row = y.pixel[corner / 2], column = x.pixel[corner % 2];
                int64_t offset = ((top + row) * args.width + column) * args.channels + channel;
                Vector pixel =
                    row < 0 || column < 0 ? splat(0.0f) : load_some(job->input + offset, count);
                sum = multiply_add(pixel, splat(y.weight[corner / 2] * x.weight[corner % 2]), sum);
            }
            store_some(job->output + point * args.channels + channel, sum, count);
        }
    }
}

Status epkit_grid_sample(const GridSampleArgs *args, Run *run) {
    Sampling job = {args, at(run, args->input), at(run, args->grid), at(run, args->output)};
    return run_ranges(run, args->images * args->points, 15 + 0.3 * (double)args->channels,
                      sample_range, &job);
}
