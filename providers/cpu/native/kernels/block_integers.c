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
    const GatedBlockMatMulArgs *gated; /* or null */
    Layout layouts[2];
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

/* A place in a panel. */
typedef struct {
    const Bits *record;
    int64_t word;
} Cursor;

INLINE void add_next_span(const Layout *layout, Cursor *cursor, int words, const Span *rows,
                          Vector *totals, int height, int bits) {
    const Bits *record = cursor->record;
    Vector scales[STRIPS];
    for (int s = 0; s < STRIPS; s++) scales[s] = scales_of(layout, record, s);
    prefetch_weights(record, STRIPS, height);
    add_span(record + layout->levels + cursor->word * STRIPS, words, rows, scales, totals, height,
             bits);
    if (layout->zero_form != NUMBERS_ABSENT)
        add_zero_points(layout, record, rows, totals, height, bits);
    if ((cursor->word += words) == layout->words) *cursor = (Cursor){record + layout->record, 0};
}

INLINE void multiply_fixed(const Multiplication *job, const Layout layout, int64_t row,
                           int64_t panel, Vector *result, int height, int bits, int words) {
    Cursor cursor = {layout.data + panel * layout.panel, 0};
    const Span *rows = spans_of(job->quantized, job->spans, row);
    Vector totals[HEIGHT * STRIPS] = {0};
    for (int64_t left = job->spans; left > 0; left--, rows += HEIGHT)
        add_next_span(&layout, &cursor, words, rows, totals, height, bits);
#pragma GCC unroll 16
    for (int i = 0; i < height * STRIPS; i++) result[i] = totals[i];
}

/* The forms are constants. */
INLINE void multiply_in_forms(const Multiplication *job, Layout layout, int64_t row, int64_t panel,
                              Vector *totals, NumberForm scale_form, NumberForm zero_form) {
    layout.scale_form = scale_form;
    layout.zero_form = zero_form;
    multiply_fixed(job, layout, row, panel, totals, HEIGHT, 4, 4);
}

INLINE void multiply_with_zeros(const Multiplication *job, const Layout *layout, int64_t row,
                                int64_t panel, Vector *totals, NumberForm zero_form) {
    if (layout->scale_form == NUMBERS_BFLOAT16)
        multiply_in_forms(job, *layout, row, panel, totals, NUMBERS_BFLOAT16, zero_form);
    else if (layout->scale_form == NUMBERS_FLOAT16)
        multiply_in_forms(job, *layout, row, panel, totals, NUMBERS_FLOAT16, zero_form);
    else multiply_in_forms(job, *layout, row, panel, totals, NUMBERS_FLOAT32, zero_form);
}

/* Full tiles are bound by arithmetic, so whole spans of 4 bits get loops that decide nothing.
 * Zero points that are whole numbers are always bfloat16. */
__attribute__((noinline)) static void multiply_usual_tile(const Multiplication *job,
                                                          const Layout *layout, int64_t row,
                                                          int64_t panel, Vector *totals) {
    if (layout->zero_form == NUMBERS_ABSENT)
        multiply_with_zeros(job, layout, row, panel, totals, NUMBERS_ABSENT);
    else multiply_with_zeros(job, layout, row, panel, totals, NUMBERS_BFLOAT16);
}

INLINE void multiply_some(const Multiplication *job, const Layout *layout, int64_t row,
                          int64_t panel, Vector *totals, int height, int bits) {
    const int words = (int)job->args->span * bits / 32;
    const bool has_usual_zeros =
        layout->zero_form == NUMBERS_ABSENT || layout->zero_form == NUMBERS_BFLOAT16;
    if (height == HEIGHT && bits == 4 && words == 4 && has_usual_zeros)
        multiply_usual_tile(job, layout, row, panel, totals);
    else if (height == HEIGHT)
        multiply_fixed(job, *layout, row, panel, totals, HEIGHT, bits, words);
    else if (height == 2) multiply_fixed(job, *layout, row, panel, totals, 2, bits, words);
    else multiply_fixed(job, *layout, row, panel, totals, 1, bits, words);
}

/* One row times both matrices. Memory serves two steady streams faster than two that take turns. */
INLINE void multiply_both(const Multiplication *job, int64_t row, int64_t panel,
                          Vector results[2][HEIGHT * STRIPS], int bits) {
    const Layout first = job->layouts[0], second = job->layouts[1];
    const int words = (int)job->args->span * bits / 32;
    Cursor cursors[2] = {{first.data + panel * first.panel, 0},
                         {second.data + panel * second.panel, 0}};
    const Span *rows = spans_of(job->quantized, job->spans, row);
    Vector totals[2][STRIPS] = {0};
    for (int64_t left = job->spans; left > 0; left--, rows += HEIGHT) {
        add_next_span(&first, &cursors[0], words, rows, totals[0], 1, bits);
        add_next_span(&second, &cursors[1], words, rows, totals[1], 1, bits);
    }
    for (int part = 0; part < 2; part++)
        for (int s = 0; s < STRIPS; s++) results[part][s] = totals[part][s];
}

INLINE void multiply_tile(const Multiplication *job, int64_t row, int64_t panel,
                          Vector totals[2][HEIGHT * STRIPS], int height, int bits) {
    if (job->gated && height == 1) {
        multiply_both(job, row, panel, totals, bits);
        return;
    }
    const int parts = job->gated ? 2 : 1;
#pragma GCC unroll 1
    for (int part = 0; part < parts; part++)
        multiply_some(job, &job->layouts[part], row, panel, totals[part], height, bits);
}

/* The activation is done before storing: reading the output back would wait for its cache lines. */
INLINE void store_gated(const Multiplication *job, Vector sums[2][HEIGHT * STRIPS], int64_t row,
                        int height, int64_t panel) {
    int64_t columns = job->args->matrix.columns, column = panel * BLOCK_PANEL_WIDTH;
    int64_t width = min_of(BLOCK_PANEL_WIDTH, columns - column);
    float *output = (float *)at(job->run, job->args->output) + row * columns + column;
    const Finish gate = finish_at(job->run, &job->args->epilogue, row, column);
    const Finish linear = finish_at(job->run, &job->gated->epilogue, row, column);
    for (int r = 0; r < height; r++) {
        for (int64_t i = 0; i < width; i += LANES) {
            Vector *sum = &sums[0][r * STRIPS + i / LANES];
            *sum = finish_vector(&gate, *sum, r, i, min_of(LANES, width - i));
        }
    }
    finish_stored(&gate, (float *)sums[0], height, width, BLOCK_PANEL_WIDTH);
    for (int r = 0; r < height; r++, output += columns) {
        for (int64_t i = 0; i < width; i += LANES) {
            int64_t count = min_of(LANES, width - i), index = r * STRIPS + i / LANES;
            Vector factor = finish_vector(&linear, sums[1][index], r, i, count);
            store_some(output + i, sums[0][index] * factor, count);
        }
    }
}

static void multiply_range(const void *context, int64_t begin, int64_t end, int thread) {
    const Multiplication *job = context;
    (void)thread;
    for (int64_t index = begin; index < end; index++) {
        int64_t panel = index % job->panels, row = index / job->panels * job->band_rows;
        int64_t stop = min_of(job->args->rows, row + job->band_rows);
        while (row < stop) {
            int height = stop - row >= HEIGHT ? HEIGHT : stop - row >= 2 ? 2 : 1;
            Vector totals[2][HEIGHT * STRIPS];
            if (job->args->matrix.bits == 4) multiply_tile(job, row, panel, totals, height, 4);
            else multiply_tile(job, row, panel, totals, height, 8);
            if (job->gated) store_gated(job, totals, row, height, panel);
            else store_panel(job->run, job->args, totals[0], row, height, panel);
            row += height;
        }
    }
}

static Status multiply(const BlockMatMulArgs *args, const GatedBlockMatMulArgs *gated, Run *run) {
    if (!args->rows) return STATUS_OK;
    Multiplication job = {
        .args = args,
        .run = run,
        .gated = gated,
        .layouts = {layout_of(run, &args->matrix)},
        .quantized = at(run, args->quantized),
        .spans = ceil_div(args->depth, args->span),
        .panels = ceil_div(args->matrix.columns, BLOCK_PANEL_WIDTH),
    };
    if (gated) job.layouts[1] = layout_of(run, &gated->matrix);
    int64_t bands = ceil_div(args->rows * job.spans * (int64_t)sizeof(Span), BAND_BYTES);
    job.band_rows = round_up(ceil_div(args->rows, bands), HEIGHT);
    Status status = quantize_spans(args, run);
    if (status != STATUS_OK) return status;
    double nanoseconds = (double)(job.spans * (LANES + 3 * min_of(args->rows, job.band_rows)));
    return run_ranges(run, ceil_div(args->rows, job.band_rows) * job.panels,
                      gated ? 2 * nanoseconds : nanoseconds, multiply_range, &job);
}

Status epkit_block_matmul_integers(const BlockMatMulArgs *args, Run *run) {
    return multiply(args, NULL, run);
}

Status epkit_gated_block_matmul(const GatedBlockMatMulArgs *args, Run *run) {
    return multiply(&args->gate, args, run);
}
