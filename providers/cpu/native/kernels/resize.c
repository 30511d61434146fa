#include "abi/resize.h"

#include "kernels/elements.h"
#include "simd/bytes.h"

enum { SEGMENT = 1024 };
/* Past this, picking lanes from whole vectors costs more than reading each. */
enum { WIDEST_SPAN = LANES * LANES / 2 };

/* An output is near * (1 - share) + far * share. With no share, `far` is `near`, so that a NaN
 * with no part in the result stays out of it. */
typedef struct {
    int64_t near, far;
    float share, rest;
} Neighbors;

typedef struct {
    const ResizeArgs *args;
    const char *input;
    char *output;
    int64_t size; /* of an element */
    int64_t rows; /* a task is one segment of one row; those of one segment are consecutive */
} Resize;

/* Up to SEGMENT outputs of one row. */
typedef struct {
    const void *near, *far; /* the input's rows */
    Neighbors down;
    const Neighbors *across;
    int64_t count, inner, stride;
    void *output;
} Line;

static Neighbors neighbors_of(const ResizeAxis *axis, int64_t output) {
    int64_t position = output * axis->step + axis->start, last = axis->size - 1;
    position = min_of(max_of(position, 0), last * axis->divisor);
    int64_t whole = position / axis->divisor, part = position % axis->divisor;
    double share = (double)part / (double)axis->divisor;
    return (Neighbors){whole * axis->pitch, (whole + (part != 0)) * axis->pitch, (float)share,
                       (float)(1 - share)};
}

INLINE void repeat_line(Line line, int64_t size) {
    const int64_t bytes = line.inner * size;
    for (int64_t x = 0; x < line.count; x++) {
        const char *source = (const char *)line.near + line.across[x].near * size;
        char *target = (char *)line.output + x * line.stride * size;
        int64_t i = 0;
        for (; i + (int64_t)sizeof(Vector) <= bytes; i += sizeof(Vector))
            memcpy(target + i, source + i, sizeof(Vector));
        if (size == 1) {
            for (; i < bytes; i++) target[i] = source[i];
        } else if (i < bytes) {
            int64_t count = (bytes - i) / size;
            store_some((float *)(target + i), load_some((const float *)(source + i), count), count);
        }
    }
}

/* Skipping a share of 0 keeps an infinity from turning into NaN. */
INLINE Vector blend(Vector near, Vector far, Neighbors by) {
    return by.share == 0 ? near : multiply_add(far, splat(by.share), near * by.rest);
}

INLINE Vector read_lanes(ElementType type, const void *row, int64_t offset, int64_t count) {
    if (type == TYPE_FLOAT32) return load_some((const float *)row + offset, count);
    return as_floats(load_bytes((const char *)row + offset, count, type == TYPE_INT8));
}

INLINE Vector blend_across(ElementType type, const void *row, Neighbors by, int64_t i,
                           int64_t count) {
    return blend(read_lanes(type, row, by.near + i, count),
                 read_lanes(type, row, by.far + i, count), by);
}

INLINE void blend_lanes(ElementType type, const Line *line, int64_t x, int64_t i, int64_t count) {
    Vector y = blend(blend_across(type, line->near, line->across[x], i, count),
                     blend_across(type, line->far, line->across[x], i, count), line->down);
    int64_t offset = x * line->stride + i;
    if (type == TYPE_FLOAT32) store_some((float *)line->output + offset, y, count);
    else store_bytes((char *)line->output + offset, nearest_low_bits(y), count);
}

INLINE void blend_line(ElementType type, Line line) {
    for (int64_t x = 0; x < line.count; x++) {
        int64_t i = 0;
        for (; i + LANES <= line.inner; i += LANES) blend_lanes(type, &line, x, i, LANES);
        if (i < line.inner) blend_lanes(type, &line, x, i, line.inner - i);
    }
}

/* The neighbors of a vector of outputs in a row of single elements, counted from `first`. */
typedef struct {
    Ints near, far;
    Vector share, rest;
    int64_t first, span;
} Spread;

/* The last two input rows of a plane, resized across. Enlarging uses each several times. */
typedef struct {
    Spread spreads[SEGMENT / LANES];
    const void *sources[2];
    Vector rows[2][SEGMENT / LANES];
} Recent;

INLINE bool is_planar(const ResizeArgs *args) {
    return args->inner == 1 && args->output_stride == 1;
}

static void find_spreads(const Line *line, Spread *spreads) {
    for (int64_t x = 0; x < line->count; x += LANES) {
        const Neighbors *own = line->across + x;
        const int64_t last = min_of(LANES, line->count - x) - 1;
        const int64_t lowest = min_of(own[0].near, own[last].far); /* a row may run backwards */
        Spread *spread = &spreads[x / LANES];
        spread->first = lowest;
        spread->span = max_of(own[0].near, own[last].far) - lowest + 1;
        for (int lane = 0; lane < LANES; lane++) {
            const Neighbors by = own[min_of(lane, last)];
            spread->near[lane] = (int32_t)(by.near - spread->first);
            spread->far[lane] = (int32_t)(by.far - spread->first);
            spread->share[lane] = by.share;
            spread->rest[lane] = by.rest;
        }
    }
}

INLINE float read_one(ElementType type, const void *row, int64_t offset) {
    return type == TYPE_FLOAT32 ? ((const float *)row)[offset]
                                : (float)(int32_t)integer_at(type, row, offset);
}

INLINE void resize_across(ElementType type, const Line *line, bool blends, const Spread *spreads,
                          const void *source, Vector *row) {
    for (int64_t x = 0; x < line->count; x += LANES) {
        const Spread *spread = &spreads[x / LANES];
        Vector near, far;
        if (spread->span <= WIDEST_SPAN) {
            near = far = splat(0.0f);
            for (int32_t i = 0; i < spread->span; i += LANES) {
                const Vector some =
                    read_lanes(type, source, spread->first + i, min_of(LANES, spread->span - i));
                near = choose(spread->near >= i, picked(some, spread->near & (LANES - 1)), near);
                far = choose(spread->far >= i, picked(some, spread->far & (LANES - 1)), far);
            }
        } else {
#pragma GCC unroll 16
            for (int lane = 0; lane < LANES; lane++) {
                const Neighbors *by = &line->across[min_of(x + lane, line->count - 1)];
                near[lane] = read_one(type, source, by->near);
                far[lane] = read_one(type, source, by->far);
            }
        }
        row[x / LANES] =
            blends ? choose(spread->share == 0.0f, near, far * spread->share + near * spread->rest)
                   : near;
    }
}

/* `other` is a source whose row must stay. */
INLINE const Vector *resized_across(ElementType type, const Line *line, bool blends, Recent *recent,
                                    const void *source, const void *other) {
    for (int slot = 0; slot < 2; slot++)
        if (recent->sources[slot] == source) return recent->rows[slot];
    int slot = recent->sources[0] == other;
    recent->sources[slot] = source;
    resize_across(type, line, blends, recent->spreads, source, recent->rows[slot]);
    return recent->rows[slot];
}

INLINE void resize_planar_line(ElementType type, Line line, bool blends, Recent *recent) {
    const Neighbors down = blends ? line.down : (Neighbors){0};
    const Vector *upper = resized_across(type, &line, blends, recent, line.near, line.far);
    const Vector *lower =
        blends ? resized_across(type, &line, true, recent, line.far, line.near) : upper;
    for (int64_t x = 0; x < line.count; x += LANES) {
        const int64_t count = min_of(LANES, line.count - x);
        Vector y = upper[x / LANES];
        if (down.share != 0) y = lower[x / LANES] * down.share + y * down.rest;
        if (type != TYPE_FLOAT32) store_bytes((char *)line.output + x, nearest_low_bits(y), count);
        else store_some((float *)line.output + x, y, count);
    }
}

INLINE void resize_in_type(ElementType type, const ResizeArgs *args, const Line *line,
                           Recent *recent) {
    if (is_planar(args)) resize_planar_line(type, *line, args->blends, recent);
    else if (args->blends) blend_line(type, *line);
    else repeat_line(*line, size_of_type(type));
}

static void resize_line(const ResizeArgs *args, const Line *line, Recent *recent) {
    if (args->type == TYPE_FLOAT32) resize_in_type(TYPE_FLOAT32, args, line, recent);
    else if (args->type == TYPE_INT8) resize_in_type(TYPE_INT8, args, line, recent);
    else resize_in_type(TYPE_UINT8, args, line, recent);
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
            if (is_planar(args)) find_spreads(&line, recent.spreads);
        }
        const char *image = job->input + row / args->y.output * args->outer_pitch * job->size;
        line.down = neighbors_of(&args->y, row % args->y.output);
        line.near = image + line.down.near * job->size;
        line.far = image + line.down.far * job->size;
        line.output =
            job->output + (row * args->x.output + column) * args->output_stride * job->size;
        resize_line(args, &line, &recent);
    }
}

Status epkit_resize(const ResizeArgs *args, Run *run) {
    Resize job = {args, at(run, args->input), at(run, args->output),
                  size_of_type((ElementType)args->type), args->outer * args->y.output};
    int64_t vectors = min_of(args->x.output, SEGMENT) * ceil_div(args->inner, LANES);
    return run_ranges(run, job.rows * ceil_div(args->x.output, SEGMENT), 20 + 1.5 * (double)vectors,
                      resize_range, &job);
}
