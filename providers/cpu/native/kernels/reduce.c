#include "abi/rows.h"
#include "kernels/row.h"

enum { BAND = 256, ROWS_PER_SUM = 256 };

typedef struct {
    const ReduceArgs *args;
    const float *input;
    float *output;
    int64_t width, bands; /* a task reduces a band of adjacent columns, at most BAND */
} Reduction;

INLINE float neutral(ReduceKind kind) {
    return kind == REDUCE_MAX ? -INFINITY : kind == REDUCE_MIN ? INFINITY : 0.0f;
}

INLINE Vector combine(ReduceKind kind, Vector total, Vector x) {
    if (kind == REDUCE_MAX) return larger(total, x);
    if (kind == REDUCE_MIN) return smaller(total, x);
    if (kind == REDUCE_SUM_MAGNITUDE) return total + magnitude(x);
    return kind == REDUCE_SUM_SQUARE ? multiply_add(x, x, total) : total + x;
}

/* The NaNs are looked for apart, which keeps them out of the chain of comparisons. */
INLINE float row_extreme(const float *row, int64_t length, float sign) {
    Vector peak = splat(-INFINITY);
    Ints nans = {0};
    for (int64_t i = 0; i < length; i += LANES) {
        Vector x = i + LANES <= length ? load(row + i)
                                       : load_filled(row + i, length - i, -sign * INFINITY);
        peak = at_least(peak, x * sign);
        nans |= x != x;
    }
    return any_lane(nans) ? NAN : sign * largest_lane(peak);
}

static float row_magnitudes(const float *row, int64_t length) {
    double total = 0;
    for (int64_t start = 0; start < length; start += SUM_BLOCK) {
        Vector sum = splat(0.0f);
        for (int64_t i = start; i < min_of(length, start + SUM_BLOCK); i += LANES)
            sum += magnitude(load_some(row + i, min_of(LANES, length - i)));
        total += sum_of_lanes(sum);
    }
    return (float)total;
}

static float reduce_row(ReduceKind kind, const float *row, int64_t length) {
    switch (kind) {
    case REDUCE_MAX: return row_extreme(row, length, 1.0f);
    case REDUCE_MIN: return row_extreme(row, length, -1.0f);
    case REDUCE_SUM_MAGNITUDE: return row_magnitudes(row, length);
    case REDUCE_SUM_SQUARE: return row_sum(row, length, 0.0f, true);
    case REDUCE_MEAN: return row_sum(row, length, 0.0f, false) / (float)length;
    case REDUCE_SUM: break;
    }
    return row_sum(row, length, 0.0f, false);
}

static void reduce_rows(const void *context, int64_t begin, int64_t end, int thread) {
    const Reduction *job = context;
    int64_t length = job->args->length;
    (void)thread;
    for (int64_t row = begin; row < end; row++)
        job->output[row] =
            reduce_row((ReduceKind)job->args->kind, job->input + row * length, length);
}

INLINE void reduce_band(ReduceKind kind, const ReduceArgs *args, const float *source, float *target,
                        int64_t width) {
    Vector totals[BAND / LANES], parts[BAND / LANES];
    int64_t vectors = ceil_div(width, LANES), last = width - (vectors - 1) * LANES;
    for (int64_t v = 0; v < vectors; v++) totals[v] = splat(neutral(kind));
    for (int64_t first = 0; first < args->length; first += ROWS_PER_SUM) {
        for (int64_t v = 0; v < vectors; v++) parts[v] = splat(neutral(kind));
        for (int64_t i = first; i < min_of(args->length, first + ROWS_PER_SUM); i++) {
            const float *row = source + i * args->inner;
            for (int64_t v = 0; v < vectors; v++) {
                Vector x = load_some(row + v * LANES, v == vectors - 1 ? last : LANES);
                parts[v] = combine(kind, parts[v], x);
            }
        }
        for (int64_t v = 0; v < vectors; v++)
            totals[v] = combine(kind == REDUCE_SUM_SQUARE ? REDUCE_SUM : kind, totals[v], parts[v]);
    }
    float divisor = args->kind == REDUCE_MEAN ? (float)args->length : 1.0f;
    for (int64_t v = 0; v < vectors; v++)
        store_some(target + v * LANES, totals[v] / divisor, v == vectors - 1 ? last : LANES);
}

static void reduce_bands(const void *context, int64_t begin, int64_t end, int thread) {
    const Reduction *job = context;
    const ReduceArgs *args = job->args;
    (void)thread;
    for (int64_t index = begin; index < end; index++) {
        int64_t outer = index / job->bands, column = index % job->bands * job->width;
        const float *source = job->input + outer * args->length * args->inner + column;
        float *target = job->output + outer * args->inner + column;
        int64_t width = min_of(job->width, args->inner - column);
        switch (args->kind) {
        case REDUCE_MAX: reduce_band(REDUCE_MAX, args, source, target, width); break;
        case REDUCE_MIN: reduce_band(REDUCE_MIN, args, source, target, width); break;
        case REDUCE_SUM_SQUARE: reduce_band(REDUCE_SUM_SQUARE, args, source, target, width); break;
        case REDUCE_SUM_MAGNITUDE:
            reduce_band(REDUCE_SUM_MAGNITUDE, args, source, target, width);
            break;
        default: reduce_band(REDUCE_SUM, args, source, target, width); break;
        }
    }
}

Status epkit_reduce(const ReduceArgs *args, Run *run) {
    if (!args->outer || !args->inner) return STATUS_OK;
    /* A global pooling has one outer item, so only its columns can be shared among threads. */
    int threads = threads_for(run, 0.1 * (double)(args->outer * args->length * args->inner));
    int64_t shares = ceil_div(threads, args->outer);
    int64_t bands = round_up(ceil_div(args->inner, BAND), shares);
    int64_t width = round_up(ceil_div(args->inner, bands), 16);
    Reduction job = {args, at(run, args->input), at(run, args->output), width,
                     ceil_div(args->inner, width)};
    double nanoseconds = 8 + 0.1 * (double)(args->length * min_of(args->inner, width));
    return run_ranges(run, args->outer * job.bands, nanoseconds,
                      args->inner == 1 ? reduce_rows : reduce_bands, &job);
}
