/* Reading a packed BlockMatrix. */
#pragma once
#include "abi/blockwise.h"
#include "kernels/finish.h"
#include "simd/halves.h"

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
    NumberForm scale_form, zero_form;
} Layout;

INLINE int vectors_of(NumberForm form) {
    return form == NUMBERS_FLOAT32 ? STRIPS : form != NUMBERS_ABSENT;
}

INLINE Layout layout_of(const Run *run, const BlockMatrix *matrix) {
    Layout layout = {.data = at(run, matrix->packed), .words = matrix->block * matrix->bits / 32};
    layout.scale_form = (NumberForm)matrix->scale_form;
    layout.zero_form = (NumberForm)matrix->zero_form;
    layout.zeros = vectors_of(layout.scale_form);
    layout.levels = layout.zeros + vectors_of(layout.zero_form);
    layout.record = layout.levels + layout.words * STRIPS;
    layout.panel = layout.record * matrix->blocks;
    return layout;
}

INLINE Vector numbers_of(NumberForm form, const Bits *numbers, int strip) {
    if (form == NUMBERS_BFLOAT16) return (Vector)(strip ? *numbers & 0xffff0000u : *numbers << 16);
    if (form == NUMBERS_FLOAT16)
        return load_finite_halves((const uint16_t *)numbers + strip * LANES);
    return (Vector)numbers[strip];
}

INLINE Vector scales_of(const Layout *layout, const Bits *record, int strip) {
    return numbers_of(layout->scale_form, record, strip);
}

INLINE Vector zeros_of(const Layout *layout, const Bits *record, int strip, int bits) {
    if (layout->zero_form == NUMBERS_ABSENT) return splat((float)(1 << (bits - 1)));
    return numbers_of(layout->zero_form, record + layout->zeros, strip);
}

/* Where a word's element `i` lies. Four in a row have a byte each, as dot products want them. */
INLINE int shift_of(int i, int bits) { return i % 4 * 8 + i / 4 * bits; }

INLINE Vector levels_of(Bits word, int i, int bits) {
    return __builtin_convertvector((Ints)(word >> shift_of(i, bits) & ((1u << bits) - 1)), Vector);
}

/* With few rows, a product waits for memory, and the processor alone does not look far enough.
 * With more, what is fetched past a panel's end arrives while the later rows are multiplied. */
INLINE void prefetch_weights(const Bits *start, int vectors, int height) {
    const uintptr_t distance = height > 2 ? 8192 : 4096;
#pragma GCC unroll 8
    for (size_t byte = 0; byte < vectors * sizeof(Bits); byte += 64)
        __builtin_prefetch((const void *)((uintptr_t)start + distance + byte));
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
