/* The pixels and weights of a vector of points are found at once. Then each point is blended, with
 * vectors along the channels. */
#include "abi/grid_sample.h"

#include "simd/powers.h"

enum { MOST_TAPS = 4, MOST_CORNERS = 64 };

typedef struct {
    const GridSampleArgs *args;
    const float *input, *grid;
    float *output;
    int64_t pixels, vectors; /* in an image, and of its points */
} Sampling;

/* A pixel of -1 is a zero outside. */
typedef struct {
    Ints pixel;
    Vector weight;
} Tap;

/* Mirrored at both ends until it lies within `extent` above `low`. */
static Vector reflected(Vector position, float low, float extent) {
    if (!extent) return splat(0.0f);
    const Ints is_inside = (position >= low) & (position <= low + extent);
    if (!any_lane(~is_inside)) return position;
    Vector distance = remainder_of(magnitude(position - low), splat(2 * extent));
    return choose(is_inside, position, low + smaller(distance, 2 * extent - distance));
}

/* Keys' cubic, with the coefficient -3/4. */
INLINE Vector cubic_weight(Vector distance) {
    const Vector d = magnitude(distance);
    return choose(d <= 1.0f, (1.25f * d - 2.25f) * d * d + 1.0f,
                  -0.75f * (d - 1.0f) * (d - 2.0f) * (d - 2.0f));
}

INLINE void taps_along(const GridSampleArgs *args, Vector coordinate, float size, Tap *taps) {
    const float low = args->aligns_corners ? 0 : -0.5f, extent = size - (args->aligns_corners != 0);
    Vector position =
        args->counts_pixels ? coordinate : ((coordinate + 1.0f) * extent + 2 * low) / 2.0f;
    if (args->outside == OUTSIDE_REFLECTION) position = reflected(position, low, extent);
    position = clamp(position, -0x1p50f, 0x1p50f);
    const Vector whole = args->taps == 1 ? rounded(position) : floored(position);
    const Vector fraction = position - whole; /* a NaN gets no further than the weights */
    for (int64_t t = 0; t < args->taps; t++) {
        const float shift = (float)(t - (args->taps == 4));
        Vector pixel = choose(whole == whole, whole, splat(0.0f)) + shift;
        if (args->outside == OUTSIDE_REFLECTION) pixel = reflected(pixel, low, extent);
        const Vector held = clamp(pixel, 0, size - 1);
        taps[t].pixel = __builtin_convertvector(held, Ints);
        if (args->outside == OUTSIDE_ZEROS) taps[t].pixel |= held != pixel;
        if (args->taps == 4) taps[t].weight = cubic_weight(shift - fraction);
        else taps[t].weight = args->taps == 1 ? splat(1.0f) : t ? fraction : 1.0f - fraction;
    }
}

/* One corner for each choice of a tap from every axis. Returns how many there are. */
static int64_t find_corners(const GridSampleArgs *args, const float *grid, int64_t points,
                            Tap *corners) {
    int64_t count = 1;
    corners[0] = (Tap){{0}, splat(1.0f)};
    for (int64_t axis = 0; axis < args->rank; axis++, count *= args->taps) {
        float coordinates[LANES] = {0};
        for (int64_t p = 0; p < points; p++) coordinates[p] = grid[(p + 1) * args->rank - 1 - axis];
        Tap taps[MOST_TAPS];
        taps_along(args, load(coordinates), (float)args->sizes[axis], taps);
        for (int64_t c = count; c--;) {
            const Tap outer = corners[c];
            for (int64_t t = 0; t < args->taps; t++) {
                Ints pixel = outer.pixel * (int32_t)args->sizes[axis] + taps[t].pixel;
                corners[c * args->taps + t] = (Tap){pixel | ((outer.pixel | taps[t].pixel) < 0),
                                                    outer.weight * taps[t].weight};
            }
        }
    }
    return count;
}

INLINE void blend(const Tap *corners, int64_t count, const float *image, int64_t channels,
                  int64_t points, float *output) {
    static const float zeros[LANES];
    for (int64_t channel = 0; channel < channels; channel += LANES) {
        const int64_t lanes = min_of(LANES, channels - channel);
        for (int64_t p = 0; p < points; p++) {
            Vector sum = {0};
#pragma GCC unroll 4
            for (int64_t c = 0; c < count; c++) {
                const int64_t pixel = corners[c].pixel[p];
                /* Choosing by bits keeps out a branch that the data would decide. */
                const uintptr_t own =
                    (uintptr_t)image + (uintptr_t)(pixel * channels + channel) * 4;
                const uintptr_t source =
                    own ^ ((own ^ (uintptr_t)zeros) & (uintptr_t)(pixel >> 63));
                sum = multiply_add(load_some((const float *)source, lanes),
                                   splat(corners[c].weight[p]), sum);
            }
            store_some(output + p * channels + channel, sum, lanes);
        }
    }
}

static void sample_range(const void *context, int64_t begin, int64_t end, int thread) {
    const Sampling *job = context;
    const GridSampleArgs *args = job->args;
    Tap corners[MOST_CORNERS];
    (void)thread;
    for (int64_t index = begin; index < end; index++) {
        const int64_t item = index / job->vectors, within = index % job->vectors * LANES;
        const int64_t first = item * args->points + within,
                      points = min_of(LANES, args->points - within);
        const int64_t count = find_corners(args, job->grid + first * args->rank, points, corners);
        const float *image = job->input + item * job->pixels * args->channels;
        float *output = job->output + first * args->channels;
        if (count == 4) blend(corners, 4, image, args->channels, points, output);
        else blend(corners, count, image, args->channels, points, output);
    }
}

Status epkit_grid_sample(const GridSampleArgs *args, Run *run) {
    Sampling job = {args, at(run, args->input),         at(run, args->grid), at(run, args->output),
                    1,    ceil_div(args->points, LANES)};
    double reads = LANES * (double)ceil_div(args->channels, LANES);
    for (int64_t axis = 0; axis < args->rank; axis++)
        job.pixels *= args->sizes[axis], reads *= (double)args->taps;
    return run_ranges(run, args->images * job.vectors, 40 + reads, sample_range, &job);
}
