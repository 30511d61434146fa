#include "kernels/product.h"
#include "kernels/window.h"

typedef struct {
    const ConvArgs *args;
    const float *input, *zeros;
    int64_t outputs[3], kernel[3];
} Images;

/* One pixel's pointers, which lie TILE_ROWS apart. */
static void locate_pixel(const Images *images, const Position *pixel, Position tap, int64_t taps,
                         int64_t offset, const float **rows) {
    const WindowAxis *window = images->args->window;
    int64_t origin[3];
    for (int axis = 0; axis < 3; axis++)
        origin[axis] = pixel->along[axis] * window[axis].stride - window[axis].before;
    offset += pixel->outer * images->args->image_pitch;
    for (int64_t t = 0; t < taps; t++, advance(&tap, images->kernel)) {
        int64_t start = offset;
        bool inside = true;
        for (int axis = 0; axis < 3; axis++) {
            int64_t position = origin[axis] + tap.along[axis] * window[axis].dilation;
            inside &= (uint64_t)position < (uint64_t)window[axis].size;
            start += position * window[axis].pitch;
        }
        rows[t * TILE_ROWS] = inside ? images->input + start : images->zeros;
    }
}

static void locate_pixels(const void *source, int64_t row, int height, int64_t first_tap,
                          int64_t taps, int64_t offset, const float **rows) {
    const Images *images = source;
    Position pixel = position_of(row, images->outputs);
    Position tap = position_of(first_tap, images->kernel);
    for (int r = 0; r < height; r++, advance(&pixel, images->outputs))
        locate_pixel(images, &pixel, tap, taps, offset, rows + r);
}

Status epkit_conv(const ConvArgs *args, Run *run) {
    const WindowAxis *window = args->window;
    Images images = {
        .args = args,
        .input = at(run, args->input),
        .zeros = at(run, args->zeros),
        .outputs = {window[0].output, window[1].output, window[2].output},
        .kernel = {window[0].kernel, window[1].kernel, window[2].kernel},
    };
    int64_t taps = window[0].kernel * window[1].kernel * window[2].kernel;
    BatchAxis groups[3] = {
        {.count = 1},
        {.count = 1},
        {args->groups, args->depth, packed_size(taps * args->depth, args->columns), args->columns},
    };
    Product product = {
        .run = run,
        .locate = locate_pixels,
        .source = &images,
        .packed = at(run, args->packed),
        .output = at(run, args->output),
        .output_stride = args->output_stride,
        .rows = args->images * window[0].output * window[1].output * window[2].output,
        .columns = args->columns,
        .taps = taps,
        .depth = args->depth,
        .batch = groups,
        .batch_of_columns = true,
        .epilogue = &args->epilogue,
    };
    return multiply(&product, run);
}
