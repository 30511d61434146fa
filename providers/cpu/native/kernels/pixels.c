#include "kernels/pixels.h"

void find_pixels(const ConvArgs *args, const Run *run, Pixels *pixels) {
    pixels->args = args;
    pixels->input = at(run, args->input);
    pixels->zeros = at(run, args->zeros);
    measure_footprint(args->window, &pixels->footprint);
}

/* One pixel's pointers, which lie TILE_ROWS apart. */
static void locate_at_border(const Pixels *pixels, const Position *pixel, int64_t first_tap,
                             int64_t taps, int64_t offset, const float **rows) {
    const WindowAxis *window = pixels->args->window;
    Position tap = position_of(first_tap, pixels->footprint.kernel);
    int64_t origin[3];
    for (int axis = 0; axis < 3; axis++)
        origin[axis] = pixel->along[axis] * window[axis].stride - window[axis].before;
    for (int64_t t = 0; t < taps; t++, advance(&tap, pixels->footprint.kernel)) {
        int64_t start = offset;
        bool inside = true;
        for (int axis = 0; axis < 3; axis++) {
            int64_t position = origin[axis] + tap.along[axis] * window[axis].dilation;
            inside &= (uint64_t)position < (uint64_t)window[axis].size;
            start += position * window[axis].pitch;
        }
        rows[t * TILE_ROWS] = inside ? pixels->input + start : pixels->zeros;
    }
}

INLINE void locate_inside(const float *first, int64_t step, int count, const int64_t *offsets,
                          int64_t taps, const float **rows) {
    for (int64_t t = 0; t < taps; t++)
        for (int r = 0; r < count; r++) rows[t * TILE_ROWS + r] = first + offsets[t] + r * step;
}

void locate_pixels(const void *source, int64_t row, int height, int64_t first_tap, int64_t taps,
                   int64_t offset, const float **rows) {
    const Pixels *pixels = source;
    const Footprint *footprint = &pixels->footprint;
    const WindowAxis *window = pixels->args->window;
    Position pixel = position_of(row, footprint->outputs);
    for (int r = 0; r < height; r++, advance(&pixel, footprint->outputs)) {
        int64_t image = offset + pixel.outer * pixels->args->image_pitch;
        int64_t inner = inner_run(footprint, &pixel), step = window[2].stride * window[2].pitch;
        if (!inner) {
            locate_at_border(pixels, &pixel, first_tap, taps, image, rows + r);
            continue;
        }
        const float *first = pixels->input + image + first_tap_offset(window, &pixel);
        if (r == 0 && inner >= TILE_ROWS) {
            locate_inside(first, step, TILE_ROWS, footprint->offsets + first_tap, taps, rows);
            return;
        }
        locate_inside(first, step, 1, footprint->offsets + first_tap, taps, rows + r);
    }
}
