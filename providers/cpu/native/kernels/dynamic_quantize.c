#include <stdalign.h>

#include "abi/integers.h"
#include "simd/bytes.h"

enum { BLOCK = 1024, AT_ONCE = 4 };

/* What one thread has seen. It always includes 0. */
typedef struct {
    alignas(128) float low;
    float high;
} Extent;

typedef struct {
    const float *input;
    uint8_t *output;
    int64_t count;
    Extent *extents;
    float scale, zero_point;
} Quantizing;

static void measure_range(const void *context, int64_t begin, int64_t end, int thread) {
    const Quantizing *job = context;
    Extent *extent = &job->extents[thread];
    Vector low[AT_ONCE] = {0}, high[AT_ONCE] = {0};
    Ints has_nan = {0};
    int64_t i = begin * BLOCK;
    end = min_of(end * BLOCK, job->count);
    for (; i + AT_ONCE * LANES <= end; i += AT_ONCE * LANES) {
#pragma GCC unroll 4
        for (int v = 0; v < AT_ONCE; v++) {
            Vector x = load(job->input + i + v * LANES);
            has_nan |= x != x;
            low[v] = at_most(low[v], x);
            high[v] = at_least(high[v], x);
        }
    }
    Vector lowest = splat(extent->low), highest = choose(has_nan, splat(NAN), splat(extent->high));
    for (int v = 0; v < AT_ONCE; v++) {
        lowest = smaller(lowest, low[v]);
        highest = larger(highest, high[v]);
    }
    for (; i < end; i += LANES) {
        Vector x = load_some(job->input + i, min_of(LANES, end - i));
        lowest = smaller(lowest, x);
        highest = larger(highest, x);
    }
    extent->low = -largest_lane(-lowest);
    extent->high = largest_lane(highest);
}

INLINE void quantize_lanes(Quantizing job, int64_t i, int64_t count) {
    Vector steps = load_some(job.input + i, count) / job.scale;
    steps = saturated(steps, -job.zero_point, 255 - job.zero_point);
    store_bytes(job.output + i, nearest_low_bits(steps) + (int32_t)job.zero_point, count);
}

static void quantize_range(const void *context, int64_t begin, int64_t end, int thread) {
    const Quantizing job = *(const Quantizing *)context;
    int64_t i = begin * BLOCK;
    end = min_of(end * BLOCK, job.count);
    (void)thread;
    for (; i + LANES <= end; i += LANES) quantize_lanes(job, i, LANES);
    if (i < end) quantize_lanes(job, i, end - i);
}

Status epkit_dynamic_quantize(const DynamicQuantizeArgs *args, Run *run) {
    Extent extents[POOL_MAX_THREADS];
    Quantizing job = {at(run, args->input), at(run, args->output), args->count, extents, 0, 0};
    int64_t blocks = ceil_div(args->count, BLOCK);
    for (int thread = 0; thread < run->threads; thread++) extents[thread] = (Extent){0, 0};
    /* Both passes state one cost, so that each thread comes back to the floats that it has read. */
    const double nanoseconds = 100;
    Status status = run_ranges(run, blocks, nanoseconds, measure_range, &job);
    if (status != STATUS_OK) return status;
    Vector low = {0}, high = {0};
    for (int thread = 0; thread < run->threads; thread++) {
        low = smaller(low, splat(extents[thread].low));
        high = larger(high, splat(extents[thread].high));
    }
    job.scale = (high[0] - low[0]) / 255;
    if (job.scale == 0) job.scale = 1;
    job.zero_point = nearest_whole(saturated(-low / job.scale, 0, 255))[0];
    *(float *)at(run, args->scale) = job.scale;
    *(uint8_t *)at(run, args->zero_point) = (uint8_t)job.zero_point;
    return run_ranges(run, blocks, nanoseconds, quantize_range, &job);
}
