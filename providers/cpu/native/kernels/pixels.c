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
    const WindowAxis *window = pixels->args->window, *across = &window[2];
    const float *const input = pixels->input, *const zeros = pixels->zeros;
    const int64_t origin = pixel->along[2] * across->stride - across->before;
    const int64_t size = across->size, dilation = across->dilation, pitch = across->pitch;
    Position tap = position_of(first_tap, pixels->footprint.kernel);
    for (int64_t count; taps; taps -= count, advance_by(&tap, count, pixels->footprint.kernel)) {
        int64_t start = offset, column = origin + tap.along[2] * dilation;
        bool has_line = true;
        for (int axis = 0; axis < 2; axis++) {
            const WindowAxis *along = &window[axis];
            int64_t line = pixel->along[axis] * along->stride - along->before +
                           tap.along[axis] * along->dilation;
            has_line &= (uint64_t)line < (uint64_t)along->size;
            start += line * along->pitch;
        }
        count = min_of(taps, across->kernel - tap.along[2]);
        for (int64_t t = 0; t < count; t++, column += dilation, rows += TILE_ROWS)
            *rows = has_line && (uint64_t)column < (uint64_t)size ? input + start + column * pitch
                                                                  : zeros;
    }
}

INLINE void locate_inside(const float *first, int64_t step, int count, const int64_t *offsets,
                          int64_t taps, const float **rows) {
    for (int64_t t = 0; t < taps; t++)
        for (int r = 0; r < count; r++) rows[t * TILE_ROWS + r] = first + offsets[t] + r * step;
}

EvenRows locate_pixels(const void *source, int64_t row, int height, int64_t first_tap, int64_t taps,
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
            return (EvenRows){inner, step};
        }
        locate_inside(first, step, 1, footprint->offsets + first_tap, taps, rows + r);
    }
    return (EvenRows){0};
}
