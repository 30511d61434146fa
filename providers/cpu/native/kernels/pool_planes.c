/* Pooling with vectors along the rows. A few rows are pooled downwards, and then each across. */
#include <math.h>

#include "abi/pooling.h"
#include "kernels/window.h"
#include "simd/vector.h"

enum { ROWS_AT_ONCE = 8 };

typedef struct {
    const PlanePoolArgs *args;
    const Run *run;
} Pooling;

INLINE Vector pooled(bool takes_max, Vector a, Vector b) {
    return takes_max ? larger(a, b) : a + b;
}

INLINE float counted_taps(const PlanePoolArgs *args, const WindowAxis *axis, int64_t output) {
    Taps taps = args->kind == POOL_AVERAGE_WITH_PADDING
                    ? taps_within(axis, output, -axis->before, axis->size + axis->after)
                    : taps_inside(axis, output);
    return (float)(taps.end - taps.begin);
}

INLINE void pool_down_lanes(const float *first, int64_t step, int64_t taps, float *target,
                            int64_t lanes, bool takes_max) {
    Vector result = load_some(first, lanes);
    for (int64_t t = 1; t < taps; t++)
        result = pooled(takes_max, result, load_some(first + t * step, lanes));
    store_some(target, result, lanes);
}

INLINE void pool_down_taps(const float *first, int64_t step, int64_t taps, float *target,
                           int64_t width, bool takes_max) {
    int64_t c = 0;
    for (; c + LANES <= width; c += LANES)
        pool_down_lanes(first + c, step, taps, target + c, LANES, takes_max);
    if (c < width) pool_down_lanes(first + c, step, taps, target + c, width - c, takes_max);
}

INLINE void pool_down(const WindowAxis *y, const float *plane, int64_t row, int64_t width,
                      float *target, bool takes_max) {
    const Taps taps = taps_inside(y, row);
    const int64_t step = y->dilation * y->pitch, count = taps.end - taps.begin;
    const float *first = plane + taps.origin * y->pitch + taps.begin * step;
    if (count == 2) pool_down_taps(first, step, 2, target, width, takes_max);
    else if (count == 3) pool_down_taps(first, step, 3, target, width, takes_max);
    else pool_down_taps(first, step, count, target, width, takes_max);
}

/* With a stride over 2, the lanes past `count` repeat the last. */
INLINE Vector spaced_lanes(const float *source, int64_t stride, int64_t count) {
    if (stride == 1) return load(source);
    if (stride == 2) return even_lanes(load(source), load(source + LANES));
    Vector v;
#pragma GCC unroll 16
    for (int lane = 0; lane < LANES; lane++) v[lane] = source[min_of(lane, count - 1) * stride];
    return v;
}

/* Rows that are pooled downwards, and for averages the taps that each output and each row counts.
 */
typedef struct {
    const float *rows, *column_taps, *row_taps;
    int64_t count, pitch;
    float *output;
} Halfway;

INLINE void pool_across_fixed(Halfway from, WindowAxis x, int64_t kernel, int64_t stride,
                              bool takes_max) {
    for (int64_t c = 0; c < x.output; c += LANES) {
        const int64_t lanes = min_of(LANES, x.output - c);
        for (int64_t r = 0; r < from.count; r++) {
            const float *first = from.rows + r * from.pitch + c * stride;
            Vector result = spaced_lanes(first, stride, lanes);
            for (int64_t t = 1; t < kernel; t++)
                result =
                    pooled(takes_max, result, spaced_lanes(first + t * x.dilation, stride, lanes));
            if (!takes_max) result /= load_some(from.column_taps + c, lanes) * from.row_taps[r];
            store_some(from.output + r * x.output + c, result, lanes);
        }
    }
}

INLINE void pool_across(Halfway from, WindowAxis x, bool takes_max) {
    if (x.stride == 1 && x.kernel == 3) pool_across_fixed(from, x, 3, 1, takes_max);
    else if (x.stride == 1) pool_across_fixed(from, x, x.kernel, 1, takes_max);
    else if (x.stride == 2 && x.kernel == 2) pool_across_fixed(from, x, 2, 2, takes_max);
    else if (x.stride == 2 && x.kernel == 3) pool_across_fixed(from, x, 3, 2, takes_max);
    else pool_across_fixed(from, x, x.kernel, x.stride, takes_max);
}

INLINE void pool_rows(const Pooling *job, int64_t begin, int64_t end, float *room, bool takes_max) {
    const PlanePoolArgs args = *job->args;
    const float *plane =
        (const float *)at(job->run, args.input) + begin / args.y.output * args.plane_pitch;
    float *output = at(job->run, args.output), *column_taps = room + ROWS_AT_ONCE * args.row_room;
    const int64_t used = min_of(ROWS_AT_ONCE, end - begin) * args.row_room;
    for (int64_t i = 0; i < used; i++) room[i] = takes_max ? -INFINITY : 0;
    for (int64_t c = 0; c < args.x.output && !takes_max; c++)
        column_taps[c] = counted_taps(&args, &args.x, c);
    for (int64_t row = begin % args.y.output; begin < end; begin += ROWS_AT_ONCE) {
        const int64_t rows = min_of(ROWS_AT_ONCE, end - begin);
        float row_taps[ROWS_AT_ONCE];
        for (int64_t r = 0; r < rows; r++) {
            pool_down(&args.y, plane, row, args.x.size, room + r * args.row_room + args.x.before,
                      takes_max);
            row_taps[r] = takes_max ? 1 : counted_taps(&args, &args.y, row);
            if (++row == args.y.output) row = 0, plane += args.plane_pitch;
        }
        Halfway from = {room, column_taps,   row_taps,
                        rows, args.row_room, output + begin * args.x.output};
        pool_across(from, args.x, takes_max);
    }
}

static void pool_range(const void *context, int64_t begin, int64_t end, int thread) {
    const Pooling *job = context;
    float *room = scratch_of(job->run, job->args->scratch, thread);
    if (job->args->kind == POOL_MAX) pool_rows(job, begin, end, room, true);
    else pool_rows(job, begin, end, room, false);
}

Status epkit_pool_planes(const PlanePoolArgs *args, Run *run) {
    if (!args->x.output) return STATUS_OK;
    Pooling job = {args, run};
    int64_t reads = args->y.kernel * args->x.size + args->x.kernel * args->x.output;
    return run_ranges(run, args->planes * args->y.output, 5 + 0.5 * (double)reads / LANES,
                      pool_range, &job);
}
