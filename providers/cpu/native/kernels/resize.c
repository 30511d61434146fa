#include "abi/resize.h"

#include "simd/vector.h"

enum { SEGMENT = 256 };

/* An output is near * (1 - share) + far * share. With no share, `far` is `near`, so that a NaN
 * with no part in the result stays out of it. */
typedef struct {
    int64_t near, far;
    float share, rest;
} Neighbors;

typedef struct {
    const ResizeArgs *args;
    const float *input;
    float *output;
    int64_t rows; /* a task is one segment of one row; those of one segment are consecutive */
} Resize;

/* Up to SEGMENT outputs of one row. */
typedef struct {
    const float *near, *far; /* the input's rows */
    Neighbors down;
    const Neighbors *across;
    int64_t count, inner, stride;
    float *output;
} Line;

static Neighbors neighbors_of(const ResizeAxis *axis, int64_t output) {
    int64_t position = output * axis->step + axis->start, last = axis->size - 1;
    position = min_of(max_of(position, 0), last * axis->divisor);
    int64_t whole = position / axis->divisor, part = position % axis->divisor;
    double share = (double)part / (double)axis->divisor;
    return (Neighbors){whole * axis->pitch, (whole + (part != 0)) * axis->pitch, (float)share,
                       (float)(1 - share)};
}

static void repeat_line(Line line) {
    for (int64_t x = 0; x < line.count; x++) {
        const float *source = line.near + line.across[x].near;
        float *target = line.output + x * line.stride;
        int64_t i = 0;
        for (; i + LANES <= line.inner; i += LANES) store(target + i, load(source + i));
        if (i < line.inner)
            store_some(target + i, load_some(source + i, line.inner - i), line.inner - i);
    }
}

/* Skipping a share of 0 keeps an infinity from turning into NaN. */
INLINE Vector blend(Vector near, Vector far, Neighbors by) {
    return by.share == 0 ? near : multiply_add(far, splat(by.share), near * by.rest);
}

INLINE void blend_lanes(const Line *line, int64_t x, int64_t i, int64_t count) {
    Neighbors across = line->across[x];
    const float *near = line->near + i, *far = line->far + i;
    Vector upper =
        blend(load_some(near + across.near, count), load_some(near + across.far, count), across);
    Vector lower =
        blend(load_some(far + across.near, count), load_some(far + across.far, count), across);
    store_some(line->output + x * line->stride + i, blend(upper, lower, line->down), count);
}

static void blend_line(Line line) {
    for (int64_t x = 0; x < line.count; x++) {
        int64_t i = 0;
        for (; i + LANES <= line.inner; i += LANES) blend_lanes(&line, x, i, LANES);
        if (i < line.inner) blend_lanes(&line, x, i, line.inner - i);
    }
}

INLINE float blend_one(float near, float far, Neighbors by) {
    return by.share == 0 ? near : far * by.share + near * by.rest;
}

/* The last two input rows of a plane, resized across. Enlarging uses each several times. */
typedef struct {
    const float *sources[2];
    float rows[2][SEGMENT];
} Recent;

/* `other` is a source whose row must stay. */
static const float *resized_across(const Line *line, bool blends, Recent *recent,
                                   const float *source, const float *other) {
    for (int slot = 0; slot < 2; slot++)
        if (recent->sources[slot] == source) return recent->rows[slot];
    int slot = recent->sources[0] == other;
    float *restrict row = recent->rows[slot];
    const Neighbors *across = line->across;
    recent->sources[slot] = source;
    for (int64_t x = 0, count = line->count; x < count; x++)
        row[x] = blends ? blend_one(source[across[x].near], source[across[x].far], across[x])
                        : source[across[x].near];
    return row;
}

static void resize_planar_line(const Line *line, bool blends, Recent *recent) {
    const Neighbors down = blends ? line->down : (Neighbors){0};
    const float *upper = resized_across(line, blends, recent, line->near, line->far);
    const float *lower = blends ? resized_across(line, true, recent, line->far, line->near) : upper;
    const int64_t count = line->count, stride = line->stride;
    float *restrict output = line->output;
    for (int64_t x = 0; x < count; x++) output[x * stride] = blend_one(upper[x], lower[x], down);
}

static void resize_range(const void *context, int64_t begin, int64_t end, int thread) {
    const Resize *job = context;
    const ResizeArgs *args = job->args;
    Neighbors across[SEGMENT];
    Recent recent;
    Line line = {.across = across, .inner = args->inner, .stride = args->output_stride};
    (void)thread;
    for (int64_t index = begin; index < end; index++) {
        int64_t row = index % job->rows, column = index / job->rows * SEGMENT;
        if (index == begin || row == 0) {
            recent.sources[0] = recent.sources[1] = NULL;
            line.count = min_of(SEGMENT, args->x.output - column);
            for (int64_t x = 0; x < line.count; x++) across[x] = neighbors_of(&args->x, column + x);
        }
        const float *image = job->input + row / args->y.output * args->outer_pitch;
        line.down = neighbors_of(&args->y, row % args->y.output);
        line.near = image + line.down.near;
        line.far = image + line.down.far;
        line.output = job->output + (row * args->x.output + column) * args->output_stride;
        if (args->inner == 1) resize_planar_line(&line, args->blends, &recent);
        else if (args->blends) blend_line(line);
        else repeat_line(line);
    }
}

Status epkit_resize(const ResizeArgs *args, Run *run) {
    Resize job = {args, at(run, args->input), at(run, args->output), args->outer * args->y.output};
    int64_t vectors = min_of(args->x.output, SEGMENT) * ceil_div(args->inner, LANES);
    return run_ranges(run, job.rows * ceil_div(args->x.output, SEGMENT), 20 + 1.5 * (double)vectors,
                      resize_range, &job);
}
