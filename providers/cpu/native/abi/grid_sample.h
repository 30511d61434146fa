/* Samples of channels-last images, at points between their pixels. */
#pragma once
#include "abi/common.h"

typedef enum { OUTSIDE_ZEROS, OUTSIDE_BORDER, OUTSIDE_REFLECTION } Outside;

typedef struct {
    Ref input;  /* [image][sizes...][channel], of 1 to 2^31 - 1 pixels */
    Ref grid;   /* [image][point][axis], from the last axis to the first */
    Ref output; /* [image][point][channel] */
    int64_t images;
    int64_t channels;
    int64_t points;
    int64_t taps;           /* along each axis: 1 is the nearest, 2 linear and 4 cubic */
    int64_t aligns_corners; /* whether -1 and 1 are the outer pixels' centers, or their edges */
    int64_t counts_pixels;  /* or else coordinates run from -1 to 1 */
    int64_t outside;
    int64_t rank;
    int64_t sizes[3]; /* each below 2^22 */
} GridSampleArgs;

Status epkit_grid_sample(const GridSampleArgs *args, Run *run);
