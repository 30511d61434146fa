/* Tiles of an 8-bit convolution in which each column has a channel of its own in the rows. */
#pragma once
#include "kernels/integer_tile.h"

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

/* The tile's `rows` are a span of inputs for each line of the kernel. */
void slide_depthwise_tile(const IntegerTile *tile, const WindowAxis *across, int64_t channel,
                          bool is_signed, IntegerSums sums);
