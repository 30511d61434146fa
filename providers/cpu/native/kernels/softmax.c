#include <stdalign.h>

#include "kernels/lines.h"
#include "kernels/row.h"

enum { ROWS_PER_SUM = 256, GROUP_FLOATS = 2048 };

/* The sum of e^(x - peak), less the peak's own 1, which would swallow the small terms that are all
 * there is to a logarithm. */
INLINE float sum_less_one(const float *row, int64_t width, float peak) {
    double rest = -1;
    for (int64_t i = 0; i < width;) {
        Vector small = splat(0.0f);
        int64_t ones = 0;
        for (const int64_t end = min_of(width, i + SUM_BLOCK); i < end; i += LANES) {
            Vector x =
                (i + LANES <= end ? load(row + i) : load_filled(row + i, end - i, -INFINITY)) -
                peak;
            ones += __builtin_popcount(lane_bits(x == 0.0f));
            small += choose(x == 0.0f, splat(0.0f), exp_bounded(x));
        }
        rest = rest + (double)ones + sum_of_lanes(small);
    }
    return (float)rest;
}

/* Each pass takes a few rows, so that one row's work fills the waits of another's. */
INLINE void softmax_group(const float *source, float *target, int64_t width, int64_t rows,
                          bool logarithm) {
    alignas(64) float room[GROUP_FLOATS];
    float peaks[LANES], sums[LANES] = {0};
    const int64_t pitch = round_up(width, LANES);
    float *powers = pitch <= GROUP_FLOATS ? room : target;
    for (int64_t r = 0; r < rows; r++) peaks[r] = row_peak(source + r * width, width);
    for (int64_t r = 0; r < rows; r++)
        sums[r] = logarithm
                      ? sum_less_one(source + r * width, width, peaks[r])
                      : row_exponentials(source + r * width, powers + r * pitch, width, peaks[r]);
    store(sums, logarithm ? -log_of_one_plus(load(sums)) : 1.0f / load(sums));
    for (int64_t r = 0; r < rows; r++) {
        if (logarithm)
            row_affine(source + r * width, target + r * width, width, peaks[r], 1, sums[r]);
        else row_affine(powers + r * pitch, target + r * width, width, 0, sums[r], -0.0f);
    }
}

static void softmax_rows(const void *args, const Rows *rows) {
    const int64_t width = rows->length;
    const int64_t group =
        min_of(LANES, max_of(GROUP_FLOATS / round_up(max_of(width, 1), LANES), 1));
    for (int64_t first = 0; first < rows->count; first += group) {
        const float *source = (const float *)rows->source + first * width;
        float *target = (float *)rows->target + first * width;
        const int64_t count = min_of(group, rows->count - first);
        if (((const SoftmaxArgs *)args)->logarithm)
            softmax_group(source, target, width, count, true);
        else softmax_group(source, target, width, count, false);
    }
}

/* For each line of a band. */
typedef struct {
    Vector peaks[BAND / LANES];
    Vector sums[BAND / LANES], ones[BAND / LANES]; /* a logarithm keeps the two apart */
} Statistics;

INLINE Vector lanes_at(const void *start, Band band, int64_t row, int64_t v) {
    return load_some((const float *)start + row * band.pitch + v * LANES,
                     min_of(LANES, band.width - v * LANES));
}

INLINE void put_lanes(Band band, int64_t row, int64_t v, Vector x) {
    store_some((float *)band.target + row * band.pitch + v * LANES, x,
               min_of(LANES, band.width - v * LANES));
}

/* Without a logarithm, it also writes the exponentials. */
INLINE void sum_band(Band band, bool logarithm, Statistics *of) {
    const int64_t vectors = ceil_div(band.width, LANES);
    for (int64_t first = 0; first < band.length; first += ROWS_PER_SUM) {
        Vector parts[BAND / LANES];
        for (int64_t v = 0; v < vectors; v++) parts[v] = splat(0.0f);
        for (int64_t i = first; i < min_of(band.length, first + ROWS_PER_SUM); i++) {
            for (int64_t v = 0; v < vectors; v++) {
                Vector x = lanes_at(band.source, band, i, v) - of->peaks[v], e = exp_bounded(x);
                if (logarithm) of->ones[v] += choose(x == 0.0f, splat(1.0f), splat(0.0f));
                else put_lanes(band, i, v, e);
                parts[v] += logarithm ? choose(x == 0.0f, splat(0.0f), e) : e;
            }
        }
        for (int64_t v = 0; v < vectors; v++) of->sums[v] += parts[v];
    }
}

INLINE void softmax_fixed(Band band, bool logarithm) {
    const int64_t vectors = ceil_div(band.width, LANES);
    Statistics of;
    for (int64_t v = 0; v < vectors; v++)
        of.peaks[v] = splat(-INFINITY), of.sums[v] = splat(0.0f), of.ones[v] = splat(-1.0f);
    for (int64_t i = 0; i < band.length; i++)
        for (int64_t v = 0; v < vectors; v++)
            of.peaks[v] = at_least(of.peaks[v], lanes_at(band.source, band, i, v));
    sum_band(band, logarithm, &of);
    for (int64_t v = 0; v < vectors; v++)
        of.sums[v] = logarithm ? log_of_one_plus(of.ones[v] + of.sums[v]) : 1.0f / of.sums[v];
    for (int64_t i = 0; i < band.length; i++)
        for (int64_t v = 0; v < vectors; v++)
            put_lanes(band, i, v,
                      logarithm ? lanes_at(band.source, band, i, v) - of.peaks[v] - of.sums[v]
                                : lanes_at(band.target, band, i, v) * of.sums[v]);
}

static void softmax_band(const void *args, const Band *band) {
    if (((const SoftmaxArgs *)args)->logarithm) softmax_fixed(*band, true);
    else softmax_fixed(*band, false);
}

Status epkit_softmax(const SoftmaxArgs *args, Run *run) {
    LineWork work = {args, softmax_rows, softmax_band, 4, 4, true, 12 * LANES, 4.0 / LANES};
    return run_lines(run, &args->lines, &work);
}
