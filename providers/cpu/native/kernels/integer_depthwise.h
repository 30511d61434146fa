/* Tiles of an 8-bit convolution in which each column has a channel of its own in the rows. */
#pragma once
#include "kernels/integer_codes.h"
#include "kernels/integer_strip.h"

/* The channels start at `channel`. */
void multiply_depthwise_tile(const IntegerTile *tile, int64_t channel, bool is_signed,
                             IntegerSums sums);

/* Whether tiles can slide along this last axis, which widens each input once for all its taps.
 * A short line would leave too much of its last tile idle. */
INLINE bool can_slide(const WindowAxis *across) {
    return (across->kernel == 3 || across->kernel == 5) && across->stride <= 2 &&
           across->dilation == 1 &&
           3 * across->output >= 2 * round_up(across->output, SLIDING_ROWS);
}

/* How many inputs along that axis a sliding tile reads. */
INLINE int64_t sliding_span(int64_t kernel, int64_t stride) {
    return (SLIDING_ROWS - 1) * stride + kernel;
}

/* For dot products of bytes, each lane has the weights of up to three lines of a square kernel.
 * They lie as [vector][group of lines][column of the kernel]. */
enum { WIDEST_SLIDING = 5, QUAD_LINES = 3 };
typedef Ints Quads[MAX_STRIP_COLUMNS / LANES * 2 * WIDEST_SLIDING];

/* Fills and returns `quads`, and corrects the strip's starts for them; or returns null. */
const Ints *arrange_quads(const IntegerProductArgs *args, Strip *strip, Quads quads);

/* The tile's `rows` are a span of inputs for each line of the kernel. */
void slide_depthwise_tile(const IntegerTile *tile, const WindowAxis *across, int64_t channel,
                          bool is_signed, IntegerSums sums);

/* The same, for tiles whose codes add no others. */
void slide_to_codes(const IntegerTile *tile, const WindowAxis *across, int64_t channel,
                    bool is_signed, const CodedTiles *tiles);
