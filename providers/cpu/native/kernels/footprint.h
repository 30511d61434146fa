/* Where a window's taps lie in memory. Away from the padding that is the same for every output. */
#pragma once
#include "kernels/window.h"

enum { FOOTPRINT_TAPS = 256 };

typedef struct {
    int64_t outputs[3], kernel[3], taps;
    int64_t first_inner[3], end_inner[3]; /* the outputs whose taps are all inside the input */
    int64_t offsets[FOOTPRINT_TAPS];      /* of each tap from the first */
} Footprint;

/* A window of more than FOOTPRINT_TAPS taps gets no inner outputs. */
void measure_footprint(const WindowAxis window[3], Footprint *footprint);

/* How many outputs from `pixel` on along the last axis are inner ones. */
INLINE int64_t inner_run(const Footprint *footprint, const Position *pixel) {
    bool is_inner = true;
    for (int axis = 0; axis < 3; axis++)
        is_inner &= pixel->along[axis] >= footprint->first_inner[axis] &&
                    pixel->along[axis] < footprint->end_inner[axis];
    return is_inner ? footprint->end_inner[2] - pixel->along[2] : 0;
}

/* How far the first tap of `pixel` lies from the start of its image. */
INLINE int64_t first_tap_offset(const WindowAxis window[3], const Position *pixel) {
    int64_t offset = 0;
    for (int axis = 0; axis < 3; axis++)
        offset +=
            (pixel->along[axis] * window[axis].stride - window[axis].before) * window[axis].pitch;
    return offset;
}

/* Moves on by `count` outputs, which must not go past the end of the last axis. */
INLINE void advance_by(Position *pixel, int64_t count, const int64_t sizes[3]) {
    pixel->along[2] += count - 1;
    advance(pixel, sizes);
}
