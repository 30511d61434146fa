#include "kernels/footprint.h"

void measure_footprint(const WindowAxis window[3], Footprint *footprint) {
    footprint->taps = window[0].kernel * window[1].kernel * window[2].kernel;
    bool fits = footprint->taps <= FOOTPRINT_TAPS;
    for (int axis = 0; axis < 3; axis++) {
        const WindowAxis *along = &window[axis];
        int64_t origins = along->size + along->before - (along->kernel - 1) * along->dilation;
        footprint->outputs[axis] = along->output;
        footprint->kernel[axis] = along->kernel;
        footprint->first_inner[axis] = ceil_div(max_of(along->before, 0), along->stride);
        footprint->end_inner[axis] =
            fits ? min_of(along->output, ceil_div(max_of(origins, 0), along->stride)) : 0;
    }
    Position tap = {0};
    for (int64_t t = 0; fits && t < footprint->taps; t++, advance(&tap, footprint->kernel)) {
        footprint->offsets[t] = 0;
        for (int axis = 0; axis < 3; axis++)
            footprint->offsets[t] += tap.along[axis] * window[axis].dilation * window[axis].pitch;
    }
}
