/* Float rows times a BlockMatrix. A few rows decode it in registers. More share a decoded piece. */
#include "kernels/block_matrix.h"
#include "kernels/tile.h"

enum { FEW_ROWS = 2, PIECE_DEPTH = 256, BAND_ROWS = 32 * TILE_ROWS };
_Static_assert(PANEL_WIDTH % BLOCK_PANEL_WIDTH == 0, "a float panel is whole packed panels");

typedef struct {
    const BlockMatMulArgs *args;
    const Run *run;
    Layout layout;
    int64_t bands;
} Multiplication;

/* The unscaled product of one block with the `count` floats at `left`. */
INLINE void sum_block(const Layout *layout, const Bits *record, const float *left, int64_t count,
                      Vector sums[STRIPS], int bits) {
    const int per_word = 32 / bits;
    const Bits *words = record + layout->levels;
    Vector zeros[STRIPS], partial[2][STRIPS] = {0};
    for (int s = 0; s < STRIPS; s++) zeros[s] = zeros_of(layout, record, s, bits);
    for (; count >= per_word; count -= per_word, left += per_word, words += STRIPS) {
        prefetch_weights(words, STRIPS, 1);
#pragma GCC unroll 16
        for (int i = 0; i < per_word; i++)
            for (int s = 0; s < STRIPS; s++)
                partial[i % 2][s] = multiply_add(levels_of(words[s], i, bits) - zeros[s],
                                                 splat(left[i]), partial[i % 2][s]);
    }
    for (int s = 0; s < STRIPS; s++) sums[s] = partial[0][s] + partial[1][s];
#pragma GCC unroll 1
    for (int i = 0; i < count; i++)
        for (int s = 0; s < STRIPS; s++)
            sums[s] += (levels_of(words[s], i, bits) - zeros[s]) * left[i];
}

INLINE void multiply_row(const Multiplication *job, int64_t row, int64_t panel, int bits) {
    const BlockMatMulArgs *args = job->args;
    const Layout layout = job->layout;
    const float *left = (const float *)at(job->run, args->left) + row * args->left_stride;
    const Bits *record = layout.data + panel * layout.panel;
    Vector totals[STRIPS] = {0}, sums[STRIPS];
    for (int64_t k = 0; k < args->depth; k += args->matrix.block, record += layout.record) {
        prefetch_weights(record, STRIPS, 1);
        sum_block(&layout, record, left + k, min_of(args->matrix.block, args->depth - k), sums,
                  bits);
        for (int s = 0; s < STRIPS; s++)
            totals[s] = multiply_add(sums[s], scales_of(&layout, record, s), totals[s]);
    }
    store_panel(job->run, args, totals, row, 1, panel);
}

static void multiply_few(const void *context, int64_t begin, int64_t end, int thread) {
    const Multiplication *job = context;
    (void)thread;
    for (int64_t panel = begin; panel < end; panel++) {
        for (int64_t row = 0; row < job->args->rows; row++) {
            if (job->args->matrix.bits == 4) multiply_row(job, row, panel, 4);
            else if (job->args->matrix.bits == 8) multiply_row(job, row, panel, 8);
            else multiply_row(job, row, panel, 2);
        }
    }
}

/* Writes `depth` rows of one strip from row `k` on, rounded up to whole words. */
static void decode_strip(const Multiplication *job, int64_t column, int64_t k, int64_t depth,
                         float *target, int64_t stride) {
    const Layout layout = job->layout;
    int bits = (int)job->args->matrix.bits, per_word = 32 / bits, strip = column / LANES % STRIPS;
    const Bits *record = layout.data + column / BLOCK_PANEL_WIDTH * layout.panel +
                         k / job->args->matrix.block * layout.record;
    for (int64_t w = k / per_word % layout.words; depth > 0; w = 0, record += layout.record) {
        Vector scales = scales_of(&layout, record, strip);
        Vector zeros = zeros_of(&layout, record, strip, bits);
        for (; w < layout.words && depth > 0; w++, depth -= per_word) {
            Bits word = record[layout.levels + w * STRIPS + strip];
            for (int plane = 0; plane < per_word / 4; plane++, word >>= bits)
                for (int i = 0; i < 4; i++, target += stride)
                    store(target, (levels_of(word, i, bits) - zeros) * scales);
        }
    }
}

static void multiply_band(const void *context, int64_t task, int thread) {
    const Multiplication *job = context;
    const BlockMatMulArgs *args = job->args;
    int64_t columns = args->matrix.columns, column = task / job->bands * PANEL_WIDTH;
    int64_t band_rows = round_up(ceil_div(args->rows, job->bands), TILE_ROWS);
    int64_t first = task % job->bands * band_rows, end = min_of(args->rows, first + band_rows);
    const float *left = at(job->run, args->left), *rows[TILE_ROWS];
    float *piece = scratch_of(job->run, args->scratch, thread);
    Tile tile = {.rows = rows,
                 .taps = 1,
                 .panel = float_panels(piece),
                 .output_stride = columns,
                 .width = (int)min_of(PANEL_WIDTH, columns - column),
                 .ahead = (uintptr_t)piece};
    for (int64_t k = 0; k < args->depth; k += PIECE_DEPTH) {
        tile.depth = min_of(PIECE_DEPTH, args->depth - k);
        tile.accumulate = k > 0;
        for (int i = 0; i < tile.width; i += LANES)
            decode_strip(job, column + i, k, tile.depth, piece + i, round_up(tile.width, LANES));
        for (int64_t row = first; row < end; row += TILE_ROWS) {
            Finish finish = finish_at(job->run, &args->epilogue, row, column);
            tile.finish = k + tile.depth == args->depth ? &finish : NULL;
            tile.height = (int)min_of(TILE_ROWS, end - row);
            tile.output = (float *)at(job->run, args->output) + row * columns + column;
            for (int r = 0; r < tile.height; r++)
                rows[r] = left + (row + r) * args->left_stride + k;
            multiply_tile(&tile);
        }
    }
}

Status epkit_block_matmul(const BlockMatMulArgs *args, Run *run) {
    Multiplication job = {args, run, layout_of(run, &args->matrix),
                          ceil_div(args->rows, BAND_ROWS)};
    double terms = (double)args->rows * (double)args->depth;
    if (args->rows <= FEW_ROWS)
        return run_ranges(run, ceil_div(args->matrix.columns, BLOCK_PANEL_WIDTH), terms,
                          multiply_few, &job);
    int64_t panels = ceil_div(args->matrix.columns, PANEL_WIDTH);
    return run_tasks(run, threads_for(run, terms * (double)panels), panels * job.bands,
                     multiply_band, &job);
}
