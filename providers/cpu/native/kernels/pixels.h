/* The rows of a convolution's product: pointers into its input, or to zeros for the padding. */
#pragma once
#include "kernels/footprint.h"
#include "kernels/product.h"

typedef struct {
    const ConvArgs *args;
    const float *input, *zeros;
    Footprint footprint;
} Pixels;

void find_pixels(const ConvArgs *args, const Run *run, Pixels *pixels);

/* A LocateRows, whose source is a Pixels. */
EvenRows locate_pixels(const void *source, int64_t row, int height, int64_t first_tap, int64_t taps,
                       int64_t offset, const float **rows);

INLINE int64_t pixel_count(const ConvArgs *args) {
    return args->images * args->window[0].output * args->window[1].output * args->window[2].output;
}
