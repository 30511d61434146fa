/* Filters on images that come channels first. With so little to do for each pixel, changing the
 * layout and back would take as long as the sums. */
#include <stdalign.h>

#include "kernels/tile.h"
#include "simd/registers.h"

enum {
    LINES = 4, /* of a tile, which share their loads */
    PATCH_LINES = 4 * LINES,
    PITCH = PANEL_WIDTH + 16,
};

_Static_assert(PANEL_WIDTH + PLANAR_KERNEL - 1 <= PITCH, "a line of a patch has room for its taps");

/* What a task reads of one channel, with the padding written out. */
typedef float Patch[PATCH_LINES + PLANAR_KERNEL - 1][PITCH];

typedef struct {
    const PlanarConvArgs *args;
    const Run *run;
    int64_t down, across; /* counts of patches */
} Planar;

/* The outputs of one task, in each channel of one group. */
typedef struct {
    int64_t line, lines, column, width;
} Area;

static void fill_patch(const PlanarConvArgs *args, const float *plane, Area area, Patch patch) {
    const WindowAxis y = args->window[0], x = args->window[1];
    const int64_t origin = area.column - x.before;
    const int64_t begin = max_of(-origin, 0), end = min_of(x.size - origin, PITCH);
    for (int64_t i = 0; i < round_up(area.lines, LINES) + y.kernel - 1; i++) {
        const int64_t line = area.line + i - y.before;
        for (int64_t j = 0; j < PITCH; j += LANES) store(patch[i] + j, splat(0.0f));
        if (line < 0 || line >= y.size) continue;
        for (int64_t j = begin; j < end; j += LANES) {
            const int64_t count = min_of(LANES, end - j);
            store_some(patch[i] + j, load_some(plane + (line * y.pitch + origin + j), count),
                       count);
        }
    }
}

/* Adds one line of the patch to the tile's lines from `first` up to `end`, which are constants.
 * `taps` are those for the first. */
INLINE void add_line(Sums sums, const float *line, const float *taps, int64_t width, int first,
                     int end) {
    for (int64_t j = 0; j < width; j++) {
        Vector x[TILE_VECTORS];
#pragma GCC unroll 4
        for (int v = 0; v < TILE_VECTORS; v++) x[v] = load_once(line + j + v * LANES);
#pragma GCC unroll 4
        for (int r = first; r < end; r++) {
            const Vector weight = splat(taps[j - (r - first) * width]);
#pragma GCC unroll 4
            for (int v = 0; v < TILE_VECTORS; v++)
                sums[r][v] = multiply_add(x[v], weight, sums[r][v]);
        }
    }
}

INLINE void add_channel(Sums sums, const float *line, const float *taps, int64_t height,
                        int64_t width) {
    if (height < LINES - 1) {
        for (int64_t i = 0; i < height; i++) {
#pragma GCC unroll 4
            for (int r = 0; r < LINES; r++)
                add_line(sums, line + (i + r) * PITCH, taps + i * width, width, r, r + 1);
        }
        return;
    }
#pragma GCC unroll 4
    for (int i = 0; i < LINES - 1; i++)
        add_line(sums, line + i * PITCH, taps + i * width, width, 0, i + 1);
    for (int64_t i = LINES - 1; i < height; i++)
        add_line(sums, line + i * PITCH, taps + i * width, width, 0, LINES);
#pragma GCC unroll 4
    for (int r = 1; r < LINES; r++)
        add_line(sums, line + (height + r - 1) * PITCH, taps + (height - 1) * width, width, r,
                 LINES);
}

/* `plane` counts the output's channels through all images. */
static void filter_area(const Planar *job, Patch *patches, const float *weights, int64_t plane,
                        Area area) {
    const PlanarConvArgs *args = job->args;
    const WindowAxis y = args->window[0], x = args->window[1];
    const int64_t row = plane * y.output + area.line;
    const Finish finish = finish_at(job->run, &args->epilogue, row, area.column);
    float *output = (float *)at(job->run, args->output) + row * x.output + area.column;
    for (int64_t line = 0; line < area.lines; line += LINES) {
        Sums sums;
        clear_sums(sums, LINES, TILE_VECTORS);
        for (int64_t k = 0; k < args->depth; k++)
            add_channel(sums, patches[k][line], weights + k * y.kernel * x.kernel, y.kernel,
                        x.kernel);
#pragma GCC unroll 16
        for (int i = 0; i < LINES * TILE_VECTORS; i++) {
            const int64_t r = line + i / TILE_VECTORS, column = i % TILE_VECTORS * LANES;
            const int64_t count = min_of(LANES, area.width - column);
            if (r >= area.lines || count <= 0) continue;
            const Vector sum = sums[i / TILE_VECTORS][i % TILE_VECTORS];
            store_some(output + r * x.output + column,
                       finish_vector(&finish, sum, r, column, count), count);
        }
    }
    finish_stored(&finish, output, area.lines, area.width, x.output);
}

static void filter_range(const void *context, int64_t begin, int64_t end, int thread) {
    const Planar *job = context;
    const PlanarConvArgs *args = job->args;
    const WindowAxis *y = &args->window[0], *x = &args->window[1];
    alignas(64) Patch patches[PLANAR_CHANNELS];
    (void)thread;
    for (int64_t index = begin; index < end; index++) {
        const int64_t line = index / job->across % job->down * PATCH_LINES,
                      column = index % job->across * PANEL_WIDTH;
        const Area area = {line, min_of(PATCH_LINES, y->output - line), column,
                           min_of(PANEL_WIDTH, x->output - column)};
        const int64_t item = index / (job->across * job->down), group = item % args->groups;
        const float *image =
            (const float *)at(job->run, args->input) + item / args->groups * args->image_pitch;
        for (int64_t k = 0; k < args->depth; k++)
            fill_patch(args, image + (group * args->depth + k) * args->channel_pitch, area,
                       patches[k]);
        const int64_t terms = args->depth * y->kernel * x->kernel;
        const float *weights =
            (const float *)at(job->run, args->weights) + group * args->columns * terms;
        for (int64_t c = 0; c < args->columns; c++)
            filter_area(job, patches, weights + c * terms, item * args->columns + c, area);
    }
}

Status epkit_planar_conv(const PlanarConvArgs *args, Run *run) {
    const WindowAxis *y = &args->window[0], *x = &args->window[1];
    const Planar job = {args, run, ceil_div(y->output, PATCH_LINES),
                        ceil_div(x->output, PANEL_WIDTH)};
    const int64_t terms = args->columns * args->depth * y->kernel * x->kernel;
    return run_ranges(run, args->images * args->groups * job.down * job.across,
                      200 + 0.2 * (double)(terms * PATCH_LINES * TILE_VECTORS), filter_range, &job);
}
