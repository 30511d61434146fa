#include "kernels/lines.h"

#include <stdalign.h>

#include "kernels/patch.h"

enum { SLAB_BYTES = 64 * LONGEST_TURNED_BYTES };

typedef struct {
    const LinesArgs *lines;
    const LineWork *work;
    const char *input;
    char *output;
    int64_t output_length;
    int64_t width, bands; /* a band's width, and how many lie across */
} Walk;

static void walk_rows(const void *context, int64_t begin, int64_t end, int thread) {
    const Walk *walk = context;
    const LineWork *work = walk->work;
    const int64_t length = walk->lines->length;
    (void)thread;
    work->rows(work->args, &(Rows){walk->input + begin * length * work->input_size,
                                   walk->output + begin * walk->output_length * work->output_size,
                                   length, end - begin});
}

static void walk_bands(const void *context, int64_t begin, int64_t end, int thread) {
    const Walk *walk = context;
    const LineWork *work = walk->work;
    const int64_t length = walk->lines->length, inner = walk->lines->inner;
    (void)thread;
    for (int64_t index = begin; index < end; index++) {
        int64_t outer = index / walk->bands, column = index % walk->bands * walk->width;
        Band band = {walk->input + (outer * length * inner + column) * work->input_size,
                     walk->output +
                         (outer * walk->output_length * inner + column) * work->output_size,
                     length, inner, min_of(walk->width, inner - column)};
        work->band(work->args, &band);
    }
}

static void walk_turned_rows(const void *context, int64_t begin, int64_t end, int thread) {
    const Walk *walk = context;
    const LineWork *work = walk->work;
    const int64_t length = walk->lines->length, pitch = walk->width;
    alignas(64) char turned[SLAB_BYTES], results[SLAB_BYTES];
    (void)thread;
    for (int64_t first = begin * pitch; first < end * pitch; first += pitch) {
        const int64_t rows = min_of(pitch, walk->lines->outer - first);
        const char *source = walk->input + first * length * work->input_size;
        char *target = walk->output + first * walk->output_length * work->output_size;
        copy_patch(&(Patch){source, turned, {length, 1, pitch}, {rows, length, 1}},
                   work->input_size);
        Band band = {turned, work->keeps_length ? results : target, length, pitch, rows};
        work->band(work->args, &band);
        if (work->keeps_length)
            copy_patch(&(Patch){results, target, {rows, 1, length}, {length, pitch, 1}},
                       work->output_size);
    }
}

Status run_lines(Run *run, const LinesArgs *lines, const LineWork *work) {
    if (!lines->outer || !lines->inner) return STATUS_OK;
    Walk walk = {lines, work, at(run, lines->input), at(run, lines->output),
                 .output_length = work->keeps_length ? lines->length : 1};
    const int64_t bytes = lines->length * work->input_size;
    const double each = work->nanoseconds * (double)lines->length;
    if (lines->inner == 1 && (bytes > work->turned_bytes || !bytes))
        return run_ranges(run, lines->outer, 8 + each, walk_rows, &walk);
    if (lines->inner == 1) {
        walk.width = min_of(BAND, SLAB_BYTES / bytes / 16 * 16);
        return run_ranges(run, ceil_div(lines->outer, walk.width), 2 * each * (double)walk.width,
                          walk_turned_rows, &walk);
    }
    /* A global pooling has one outer item, so only its columns can be shared among threads. */
    int threads = threads_for(run, each * (double)(lines->outer * lines->inner));
    int64_t bands = round_up(ceil_div(lines->inner, BAND), ceil_div(threads, lines->outer));
    walk.width = round_up(ceil_div(lines->inner, bands), 16);
    walk.bands = ceil_div(lines->inner, walk.width);
    return run_ranges(run, lines->outer * walk.bands, 8 + each * (double)walk.width, walk_bands,
                      &walk);
}
