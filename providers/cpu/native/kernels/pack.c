#include "kernels/batch.h"
#include "kernels/tile.h"

/* A matrix with any strides. The last two are as in PackArgs. */
typedef struct {
    const void *data;
    int64_t depth, columns, depth_stride, column_stride, taps;
    bool is_narrow;
} Unpacked;

/* One panel on its way from `source`, which is at its first column, to `target`. */
typedef struct {
    Unpacked source;
    void *target;
    int64_t width, padded_width;
} Panel;

INLINE int64_t element_size(const Unpacked *source) { return source->is_narrow ? 2 : 4; }

/* Elements of 16 bits travel in the lanes as they are. */
INLINE Vector load_elements(const Unpacked *source, int64_t offset, int64_t count) {
    if (!source->is_narrow) return load_some((const float *)source->data + offset, count);
    const uint16_t *first = (const uint16_t *)source->data + offset;
    if (count == LANES) return (Vector)load_shorts(first);
    uint16_t some[LANES] = {0};
    memcpy(some, first, (size_t)count * sizeof *first);
    return (Vector)load_shorts(some);
}

INLINE void store_elements(const Panel *panel, int64_t offset, Vector v) {
    if (panel->source.is_narrow) store_shorts((uint16_t *)panel->target + offset, (Bits)v);
    else store((float *)panel->target + offset, v);
}

INLINE int64_t target_row(const Panel *panel, int64_t k) {
    int64_t taps = panel->source.taps;
    int64_t row = taps == 1 ? k : k % taps * (panel->source.depth / taps) + k / taps;
    return row * panel->padded_width;
}

INLINE void pack_from_rows(const Panel *panel) {
    for (int64_t k = 0; k < panel->source.depth; k++) {
        const int64_t source = k * panel->source.depth_stride, target = target_row(panel, k);
        for (int64_t i = 0; i < panel->width; i += LANES)
            store_elements(
                panel, target + i,
                load_elements(&panel->source, source + i, min_of(LANES, panel->width - i)));
    }
}

INLINE void pack_from_columns(const Panel *panel) {
    const Unpacked *source = &panel->source;
    for (int64_t k = 0; k < source->depth; k += LANES) {
        int64_t count = min_of(LANES, source->depth - k), targets[LANES];
        for (int i = 0; i < count; i++) targets[i] = target_row(panel, k + i);
        for (int64_t column = 0; column < panel->width; column += LANES) {
            Vector square[LANES];
#pragma GCC unroll 16
            for (int i = 0; i < LANES; i++) {
                int64_t offset = (column + i) * source->column_stride + k;
                square[i] =
                    column + i < panel->width ? load_elements(source, offset, count) : splat(0.0f);
            }
            transpose(square);
            for (int i = 0; i < count; i++) store_elements(panel, targets[i] + column, square[i]);
        }
    }
}

INLINE void pack_scattered(const Panel *panel) {
    const Unpacked *source = &panel->source;
    const int64_t size = element_size(source);
    for (int64_t k = 0; k < source->depth; k++) {
        const char *row = (const char *)source->data + k * source->depth_stride * size;
        char *target = (char *)panel->target + target_row(panel, k) * size;
        memset(target, 0, (size_t)(panel->padded_width * size));
        for (int64_t i = 0; i < panel->width; i++)
            memcpy(target + i * size, row + i * source->column_stride * size, (size_t)size);
    }
}

/* `is_narrow` is a constant in each copy of this. */
INLINE void pack_as(Panel panel, bool is_narrow) {
    panel.source.is_narrow = is_narrow;
    if (panel.source.column_stride == 1) pack_from_rows(&panel);
    else if (panel.source.depth_stride == 1) pack_from_columns(&panel);
    else pack_scattered(&panel);
}

static void pack_panel(const Unpacked *source, int64_t column, void *packed) {
    const int64_t width = min_of(PANEL_WIDTH, source->columns - column),
                  size = element_size(source);
    Panel panel = {*source, (char *)packed + column * source->depth * size, width,
                   round_up(width, LANES)};
    panel.source.data = (const char *)source->data + column * source->column_stride * size;
    if (source->is_narrow) pack_as(panel, true);
    else pack_as(panel, false);
}

typedef struct {
    const PackArgs *args;
    const Run *run;
    int64_t panels;
} Packing;

static void pack_range(const void *context, int64_t begin, int64_t end, int thread) {
    const Packing *packing = context;
    const PackArgs *args = packing->args;
    const int64_t size = args->is_narrow ? 2 : 4;
    (void)thread;
    for (int64_t index = begin; index < end; index++) {
        BatchAxis offsets = batch_offsets(args->batch, index / packing->panels);
        Unpacked source = {(const char *)at(packing->run, args->source) + offsets.right * size,
                           args->depth,
                           args->columns,
                           args->depth_stride,
                           args->column_stride,
                           args->taps,
                           args->is_narrow};
        char *packed = (char *)at(packing->run, args->packed) + offsets.output * size;
        pack_panel(&source, index % packing->panels * PANEL_WIDTH, packed);
    }
}

Status epkit_pack(const PackArgs *args, Run *run) {
    Packing packing = {args, run, ceil_div(args->columns, PANEL_WIDTH)};
    double nanoseconds = 0.2 * (double)(args->depth * min_of(args->columns, PANEL_WIDTH));
    return run_ranges(run, batch_count(args->batch) * packing.panels, nanoseconds, pack_range,
                      &packing);
}
