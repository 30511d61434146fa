/* Rows that are rounded to bytes, times a BlockMatrix. The sum over each span is exact. */
#include "kernels/block_matrix.h"
#include "kernels/block_spans.h"
#include "simd/nibbles.h"

enum {
    HEIGHT = SPAN_ROWS,
    /* A task's rows stay in the second cache while panel after panel passes. */
    BAND_BYTES = 256 * 1024,
};

typedef struct {
    const BlockMatMulArgs *args;
    const Run *run;
    Layout layout;
    Span *quantized;
    int64_t spans, panels, band_rows;
} Multiplication;

/* `height` and `bits` are constants in each copy of these, so the sums stay in registers. */
INLINE void add_word(const Bits *word, const Span *rows, int64_t w, Ints sums[][STRIPS], int height,
                     int bits) {
    prefetch_weights(word, STRIPS, height);
    const int planes = 8 / bits;
#pragma GCC unroll 2
    for (int plane = 0; plane < planes; plane++) {
        UnsignedBytes levels[STRIPS];
        for (int s = 0; s < STRIPS; s++)
            levels[s] = (UnsignedBytes)(bits == 8 ? word[s] : word[s] >> 4 * plane & 0x0f0f0f0f);
#pragma GCC unroll 8
        for (int r = 0; r < height; r++) {
            SignedBytes left =
                (SignedBytes)splat_four_bytes(rows[r].levels + w * (32 / bits) + 4 * plane);
            for (int s = 0; s < STRIPS; s++)
                sums[r][s] = bits == 8 ? add_products(sums[r][s], levels[s], left)
                                       : add_nibble_products(sums[r][s], levels[s], left);
        }
    }
}

INLINE void add_span(const Bits *words, int count, const Span *rows, const Vector scales[STRIPS],
                     Vector *totals, int height, int bits) {
    Ints sums[HEIGHT][STRIPS];
#pragma GCC unroll 8
    for (int r = 0; r < height; r++)
        for (int s = 0; s < STRIPS; s++)
            sums[r][s] =
                bits == 8 ? rows[r].centring + (Ints){0} : begin_nibble_sums(rows[r].centring);
    if (bits == 4 && count == 4) { /* the usual case is worth unrolling */
#pragma GCC unroll 4
        for (int64_t w = 0; w < 4; w++) add_word(words + w * STRIPS, rows, w, sums, height, bits);
    } else {
#pragma GCC unroll 1
        for (int64_t w = 0; w < count; w++)
            add_word(words + w * STRIPS, rows, w, sums, height, bits);
    }
#pragma GCC unroll 8
    for (int r = 0; r < height; r++) {
        for (int s = 0; s < STRIPS; s++) {
            Ints sum = bits == 8 ? sums[r][s] : end_nibble_sums(sums[r][s], rows[r].centring);
            totals[r * STRIPS + s] =
                multiply_add(__builtin_convertvector(sum, Vector), scales[s] * rows[r].scale,
                             totals[r * STRIPS + s]);
        }
    }
}

/* Adds what zero points other than the middle level make of one span. */
INLINE void add_zero_points(const Layout *layout, const Bits *record, const Span *rows,
                            Vector *totals, int height, int bits) {
    for (int s = 0; s < STRIPS; s++) {
        Vector shift = (float)(1 << (bits - 1)) - zeros_of(layout, record, s, bits);
        shift *= scales_of(layout, record, s);
#pragma GCC unroll 8
        for (int r = 0; r < height; r++)
            totals[r * STRIPS + s] =
                multiply_add(shift, splat(rows[r].sum), totals[r * STRIPS + s]);
    }
}

INLINE void multiply_fixed(const Multiplication *job, int64_t row, int64_t panel, Vector *result,
                           int height, int bits) {
    const Layout layout = job->layout;
    const int words = (int)job->args->span * bits / 32;
    const Bits *record = layout.data + panel * layout.panel;
    const Span *rows = spans_of(job->quantized, job->spans, row);
    Vector totals[HEIGHT * STRIPS] = {0};
    for (int64_t left = job->spans, w = 0; left > 0; left--, rows += HEIGHT) {
        Vector scales[STRIPS];
        for (int s = 0; s < STRIPS; s++) scales[s] = scales_of(&layout, record, s);
        prefetch_weights(record, STRIPS, height);
        add_span(record + layout.levels + w * STRIPS, words, rows, scales, totals, height, bits);
        if (layout.zero_form != NUMBERS_ABSENT)
            add_zero_points(&layout, record, rows, totals, height, bits);
        if ((w += words) == layout.words) w = 0, record += layout.record;
    }
#pragma GCC unroll 16
    for (int i = 0; i < height * STRIPS; i++) result[i] = totals[i];
}

/* Multiplies as many of the `left` rows from `row` on as one pass takes, and tells how many. */
INLINE int multiply_some(const Multiplication *job, int64_t row, int64_t left, int64_t panel,
                         Vector *totals, int bits) {
    int height = left >= HEIGHT ? HEIGHT : left >= 2 ? 2 : 1;
    if (height == HEIGHT) multiply_fixed(job, row, panel, totals, HEIGHT, bits);
    else if (height == 2) multiply_fixed(job, row, panel, totals, 2, bits);
    else multiply_fixed(job, row, panel, totals, 1, bits);
    return height;
}

static void multiply_range(const void *context, int64_t begin, int64_t end, int thread) {
    const Multiplication *job = context;
    (void)thread;
    for (int64_t index = begin; index < end; index++) {
        int64_t panel = index % job->panels, row = index / job->panels * job->band_rows;
        int64_t stop = min_of(job->args->rows, row + job->band_rows);
        while (row < stop) {
            Vector totals[HEIGHT * STRIPS];
            int height = job->args->matrix.bits == 4
                             ? multiply_some(job, row, stop - row, panel, totals, 4)
                             : multiply_some(job, row, stop - row, panel, totals, 8);
            store_panel(job->run, job->args, totals, row, height, panel);
            row += height;
        }
    }
}

Status epkit_block_matmul_integers(const BlockMatMulArgs *args, Run *run) {
    if (!args->rows) return STATUS_OK;
    Multiplication job = {
        .args = args,
        .run = run,
        .layout = layout_of(run, &args->matrix),
        .quantized = at(run, args->quantized),
        .spans = ceil_div(args->depth, args->span),
        .panels = ceil_div(args->matrix.columns, BLOCK_PANEL_WIDTH),
    };
    int64_t bands = ceil_div(args->rows * job.spans * (int64_t)sizeof(Span), BAND_BYTES);
    job.band_rows = round_up(ceil_div(args->rows, bands), HEIGHT);
    Status status = quantize_spans(args, run);
    if (status != STATUS_OK) return status;
    double nanoseconds = (double)(job.spans * (LANES + 3 * min_of(args->rows, job.band_rows)));
    return run_ranges(run, ceil_div(args->rows, job.band_rows) * job.panels, nanoseconds,
                      multiply_range, &job);
}
