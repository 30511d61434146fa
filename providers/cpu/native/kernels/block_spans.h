/* The left side of a product with a BlockMatrix, rounded to bytes a span at a time. */
#pragma once
#include "abi/blockwise.h"
#include "runtime/run.h"

enum { LONGEST_SPAN = 32, SPAN_ROWS = 4 };

/* Some elements of one row. These are stored [tile of SPAN_ROWS][span][row in the tile]. */
typedef struct {
    int8_t levels[LONGEST_SPAN];
    float scale;
    int32_t centring; /* added to a product, it takes the middle level off every weight */
    float sum;        /* of the elements as they are rounded */
} Span;

/* The first of a row's `spans`. */
INLINE Span *spans_of(Span *quantized, int64_t spans, int64_t row) {
    return quantized + row / SPAN_ROWS * spans * SPAN_ROWS + row % SPAN_ROWS;
}

/* Fills `args->quantized`. */
Status quantize_spans(const BlockMatMulArgs *args, Run *run);
