/* Some adjacent columns of an 8-bit product: their weights, and the numbers that finish their sums.
 */
#pragma once
#include "kernels/integer_tile.h"

enum { MAX_STRIP_COLUMNS = 512 };

typedef struct {
    int64_t group, column, width;
    int64_t output_row, output_column; /* of its corner */
    const int8_t *weights;
    const uint8_t *hazards;
    alignas(64) int32_t start[MAX_STRIP_COLUMNS];
    alignas(64) int32_t zeros[MAX_STRIP_COLUMNS];
    alignas(64) float scale[MAX_STRIP_COLUMNS];
    alignas(64) float bias[MAX_STRIP_COLUMNS];
} Strip;

/* Fills in the rest of a strip that has its group, column and width. */
void prepare_strip(const IntegerProductArgs *args, const Run *run, int32_t zero_point,
                   Strip *strip);

/* Returns the zero point as the input has it, and fills the tap that stands for padding with it. */
int32_t spread_zero_point(const IntegerProductArgs *args, const Run *run);

INLINE int64_t rows_of(const IntegerProductArgs *args) {
    return args->images * args->window[0].output * args->window[1].output * args->window[2].output;
}

INLINE int64_t taps_of(const IntegerProductArgs *args) {
    return args->window[0].kernel * args->window[1].kernel * args->window[2].kernel;
}

/* Of weights. */
INLINE int64_t column_bytes_of(const IntegerProductArgs *args) {
    return taps_of(args) * (args->is_depthwise ? (int64_t)sizeof(int32_t) : args->depth);
}
