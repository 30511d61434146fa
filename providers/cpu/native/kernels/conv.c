#include "kernels/pixels.h"

Status epkit_conv(const ConvArgs *args, Run *run) {
    Pixels pixels;
    find_pixels(args, run, &pixels);
    int64_t taps = pixels.footprint.taps;
    BatchAxis groups[3] = {
        {.count = 1},
        {.count = 1},
        {args->groups, args->depth, packed_size(taps * args->depth, args->columns), args->columns},
    };
    Product product = {
        .run = run,
        .locate = locate_pixels,
        .source = &pixels,
        .packed = at(run, args->packed),
        .output = at(run, args->output),
        .output_stride = args->output_stride,
        .rows = pixel_count(args),
        .columns = args->columns,
        .taps = taps,
        .depth = args->depth,
        .batch = groups,
        .batch_of_columns = true,
        .epilogue = &args->epilogue,
    };
    return multiply(&product, run);
}
