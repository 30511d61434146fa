#include "kernels/batch.h"
#include "kernels/tile.h"

/* One panel on its way from `source`, which is at its first column, to `target`. */
typedef struct {
    Unpacked source;
    float *target;
    int64_t width, padded_width;
} Panel;

INLINE float *target_row(const Panel *panel, int64_t k) {
    int64_t taps = panel->source.taps;
    int64_t row = taps == 1 ? k : k % taps * (panel->source.depth / taps) + k / taps;
    return panel->target + row * panel->padded_width;
}

static void pack_from_rows(const Panel *panel) {
    for (int64_t k = 0; k < panel->source.depth; k++) {
        const float *source = panel->source.data + k * panel->source.depth_stride;
        float *target = target_row(panel, k);
        for (int64_t i = 0; i < panel->width; i += LANES)
            store(target + i, load_some(source + i, min_of(LANES, panel->width - i)));
    }
}

static void pack_from_columns(const Panel *panel) {
    const Unpacked *source = &panel->source;
    for (int64_t k = 0; k < source->depth; k += LANES) {
        int64_t count = min_of(LANES, source->depth - k);
        float *targets[LANES];
        for (int i = 0; i < count; i++) targets[i] = target_row(panel, k + i);
        for (int64_t column = 0; column < panel->width; column += LANES) {
            Vector square[LANES];
#pragma GCC unroll 16
            for (int i = 0; i < LANES; i++) {
                int64_t offset = (column + i) * source->column_stride + k;
                square[i] = column + i < panel->width ? load_some(source->data + offset, count)
                                                      : splat(0.0f);
            }
            transpose(square);
            for (int i = 0; i < count; i++) store(targets[i] + column, square[i]);
        }
    }
}

static void pack_scattered(const Panel *panel) {
    for (int64_t k = 0; k < panel->source.depth; k++) {
        const float *source = panel->source.data + k * panel->source.depth_stride;
        float *target = target_row(panel, k);
        for (int64_t i = 0; i < panel->padded_width; i++)
            target[i] = i < panel->width ? source[i * panel->source.column_stride] : 0.0f;
    }
}

void pack_panel(const Unpacked *source, int64_t column, float *packed) {
    int64_t width = min_of(PANEL_WIDTH, source->columns - column);
    Panel panel = {*source, packed + column * source->depth, width, round_up(width, LANES)};
    panel.source.data += column * source->column_stride;
    if (source->column_stride == 1) pack_from_rows(&panel);
    else if (source->depth_stride == 1) pack_from_columns(&panel);
    else pack_scattered(&panel);
}

typedef struct {
    const PackArgs *args;
    const Run *run;
    int64_t panels;
} Packing;

static void pack_range(const void *context, int64_t begin, int64_t end, int thread) {
    const Packing *packing = context;
    const PackArgs *args = packing->args;
    (void)thread;
    for (int64_t index = begin; index < end; index++) {
        BatchAxis offsets = batch_offsets(args->batch, index / packing->panels);
        Unpacked source = {(const float *)at(packing->run, args->source) + offsets.right,
                           args->depth,
                           args->columns,
                           args->depth_stride,
                           args->column_stride,
                           args->taps};
        float *packed = (float *)at(packing->run, args->packed) + offsets.output;
        pack_panel(&source, index % packing->panels * PANEL_WIDTH, packed);
    }
}

Status epkit_pack(const PackArgs *args, Run *run) {
    Packing packing = {args, run, ceil_div(args->columns, PANEL_WIDTH)};
    double nanoseconds = 0.2 * (double)(args->depth * min_of(args->columns, PANEL_WIDTH));
    return run_ranges(run, batch_count(args->batch) * packing.panels, nanoseconds, pack_range,
                      &packing);
}
