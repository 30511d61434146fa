/* Reading a packed BlockMatrix. */
#pragma once
#include "abi/blockwise.h"
#include "kernels/finish.h"

enum {
    STRIPS = 2, /* vectors across a panel */
    BLOCK_PANEL_WIDTH = STRIPS * LANES,
};

/* Places within a matrix, counted in vectors. */
typedef struct {
    Bits *data;
    int64_t zeros, levels; /* from the start of a record */
    int64_t record, panel;
    int64_t words; /* of one column in one block */
} Layout;

INLINE Layout layout_of(const Run *run, const BlockMatrix *matrix) {
    Layout layout = {.data = at(run, matrix->packed), .words = matrix->block * matrix->bits / 32};
    layout.zeros = matrix->short_scales ? 1 : STRIPS;
    layout.levels = layout.zeros + (matrix->has_zeros ? STRIPS : 0);
    layout.record = layout.levels + layout.words * STRIPS;
    layout.panel = layout.record * matrix->blocks;
    return layout;
}

INLINE Vector scales_of(const Layout *layout, const Bits *record, int strip) {
    if (layout->zeros == STRIPS) return (Vector)record[strip];
    return (Vector)(strip ? record[0] & 0xffff0000u : record[0] << 16);
}

INLINE Vector zeros_of(const Layout *layout, const Bits *record, int strip, int bits) {
    bool is_given = layout->levels > layout->zeros;
    return is_given ? (Vector)record[layout->zeros + strip] : splat((float)(1 << (bits - 1)));
}

/* Where a word's element `i` lies. Four in a row have a byte each, as dot products want them. */
INLINE int shift_of(int i, int bits) { return i % 4 * 8 + i / 4 * bits; }

INLINE Vector levels_of(Bits word, int i, int bits) {
    return __builtin_convertvector((Ints)(word >> shift_of(i, bits) & ((1u << bits) - 1)), Vector);
}

/* With few rows, a product waits for memory, and the processor alone does not look far enough. */
INLINE void prefetch_weights(const Bits *start, int vectors) {
    enum { DISTANCE = 4096 };
#pragma GCC unroll 8
    for (size_t byte = 0; byte < vectors * sizeof(Bits); byte += 64)
        __builtin_prefetch((const void *)((uintptr_t)start + DISTANCE + byte), 0, 2);
}

/* Finishes and stores `height` rows of one panel of a product. */
INLINE void store_panel(const Run *run, const BlockMatMulArgs *args, const Vector *sums,
                        int64_t row, int height, int64_t panel) {
    int64_t columns = args->matrix.columns, column = panel * BLOCK_PANEL_WIDTH;
    int64_t width = min_of(BLOCK_PANEL_WIDTH, columns - column);
    float *output = (float *)at(run, args->output) + row * columns + column;
    const Finish finish = finish_at(run, &args->epilogue, row, column);
    for (int r = 0; r < height; r++) {
        for (int64_t i = 0; i < width; i += LANES) {
            int64_t count = min_of(LANES, width - i);
            Vector sum = finish_vector(&finish, sums[r * STRIPS + i / LANES], r, i, count);
            store_some(output + r * columns + i, sum, count);
        }
    }
    finish_stored(&finish, output, height, width, columns);
}
