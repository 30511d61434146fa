/* Where a sliding window lies. */
#pragma once
#include "runtime/run.h"

/* A place in [outer][axis 0][axis 1][axis 2]. */
typedef struct {
    int64_t outer;
    int64_t along[3];
} Position;

INLINE Position position_of(int64_t index, const int64_t sizes[3]) {
    Position position = {0};
    for (int axis = 2; axis >= 0 && index; axis--) {
        if (sizes[axis] == 1) continue;
        position.along[axis] = index % sizes[axis];
        index /= sizes[axis];
    }
    position.outer = index;
    return position;
}

INLINE void advance(Position *position, const int64_t sizes[3]) {
    for (int axis = 2; axis >= 0; axis--) {
        if (++position->along[axis] < sizes[axis]) return;
        position->along[axis] = 0;
    }
    position->outer++;
}

/* The taps, from `begin` up to `end`, whose positions lie from `low` up to `high`. */
typedef struct {
    int64_t begin, end;
    int64_t origin; /* the position of tap 0 */
} Taps;

INLINE Taps taps_within(const WindowAxis *axis, int64_t output, int64_t low, int64_t high) {
    int64_t origin = output * axis->stride - axis->before;
    Taps taps = {0, axis->kernel, origin};
    if (origin < low) taps.begin = min_of(axis->kernel, ceil_div(low - origin, axis->dilation));
    if (origin + (axis->kernel - 1) * axis->dilation >= high)
        taps.end = max_of(taps.begin, ceil_div(max_of(high - origin, 0), axis->dilation));
    return taps;
}

INLINE Taps taps_inside(const WindowAxis *axis, int64_t output) {
    return taps_within(axis, output, 0, axis->size);
}
