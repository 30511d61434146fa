/* Resizing one axis by a filter of any width. */
#include <math.h>

#include "abi/resize.h"
#include "simd/vector.h"

static double weight_at(const FilterTapsArgs *args, int64_t tap, double fraction) {
    double d = fabs(((double)tap - fraction) * (double)args->narrow / (double)args->wide);
    double a = args->cubic_coefficient;
    if (!args->is_cubic) return d < 1 ? 1 - d : 0;
    return d >= 2 ? 0 : (d - 1) * (d <= 1 ? ((a + 2) * d - 1) * d - 1 : a * (d - 2) * (d - 2));
}

INLINE int64_t held_inside(int64_t index, int64_t size) {
    return min_of(max_of(index, 0), size - 1);
}

static TapRange fill_taps(const FilterTapsArgs *args, int64_t output, float *weights) {
    const ResizeAxis axis = args->axis;
    const int64_t position = output * axis.step + axis.start;
    const int64_t part = (position % axis.divisor + axis.divisor) % axis.divisor;
    const int64_t whole = (position - part) / axis.divisor;
    const double fraction = (double)part / (double)axis.divisor;
    double all = 0, inside = 0;
    for (int64_t tap = 1 - args->reach; tap <= args->reach; tap++) {
        double weight = weight_at(args, tap, fraction);
        all += weight;
        if (whole + tap == held_inside(whole + tap, axis.size)) inside += weight;
    }
    const bool drops = args->drops_outside && inside != 0;
    const int64_t first = held_inside(whole + 1 - args->reach, axis.size);
    const int64_t count = held_inside(whole + args->reach, axis.size) + 1 - first;
    memset(weights, 0, (size_t)count * sizeof(float));
    for (int64_t tap = 1 - args->reach; tap <= args->reach; tap++) {
        int64_t index = held_inside(whole + tap, axis.size);
        if (!drops || index == whole + tap)
            weights[index - first] +=
                (float)(weight_at(args, tap, fraction) / (drops ? inside : all));
    }
    return (TapRange){first, count};
}

Status epkit_filter_taps(const FilterTapsArgs *args, Run *run) {
    TapRange *ranges = at(run, args->ranges);
    float *weights = at(run, args->weights);
    for (int64_t output = 0; output < args->axis.output; output++)
        ranges[output] = fill_taps(args, output, weights + output * 2 * args->reach);
    return STATUS_OK;
}

enum { VECTORS = 4 };

typedef struct {
    const FilterArgs *args;
    const Run *run;
} Filtering;

/* The taps of one output. */
typedef struct {
    const float *source, *weights;
    int64_t count, pitch;
} Taps;

/* `vectors` vectors of `lanes` floats each. A tap with no weight must not bring in a NaN. */
INLINE void add_taps(Taps taps, int64_t column, int vectors, int64_t lanes, float *target) {
    Vector sums[VECTORS] = {0};
    for (int64_t tap = 0; tap < taps.count; tap++) {
        const float *row = taps.source + tap * taps.pitch + column;
        if (taps.weights[tap] == 0) continue;
        for (int v = 0; v < vectors; v++)
            sums[v] =
                multiply_add(load_some(row + v * LANES, lanes), splat(taps.weights[tap]), sums[v]);
    }
    for (int v = 0; v < vectors; v++) store_some(target + column + v * LANES, sums[v], lanes);
}

static void filter_range(const void *context, int64_t begin, int64_t end, int thread) {
    const Filtering *job = context;
    const FilterArgs args = *job->args;
    const TapRange *ranges = at(job->run, args.ranges);
    const float *input = at(job->run, args.input), *weights = at(job->run, args.weights);
    (void)thread;
    for (int64_t index = begin; index < end; index++) {
        int64_t outer = index / args.outputs, output = index % args.outputs, column = 0;
        Taps taps = {input + (outer * args.size + ranges[output].first) * args.inner,
                     weights + output * 2 * args.reach, ranges[output].count, args.inner};
        float *target = (float *)at(job->run, args.output) + index * args.inner;
        for (; column + VECTORS * LANES <= args.inner; column += VECTORS * LANES)
            add_taps(taps, column, VECTORS, LANES, target);
        for (; column < args.inner; column += LANES)
            add_taps(taps, column, 1, min_of(LANES, args.inner - column), target);
    }
}

Status epkit_filter(const FilterArgs *args, Run *run) {
    Filtering job = {args, run};
    double nanoseconds = 5 + (double)(args->reach * ceil_div(args->inner, LANES));
    return run_ranges(run, args->outer * args->outputs, nanoseconds, filter_range, &job);
}
