/* Bilinear samples of channels-last images, at points whose coordinates run from -1 to 1. */
#pragma once
#include "abi/common.h"

typedef struct {
    Ref input;  /* [image][y][x][channel], of at least one pixel */
    Ref grid;   /* [image][point][x, y] */
    Ref output; /* [image][point][channel] */
    int64_t images;
    int64_t height;
    int64_t width;
    int64_t channels;
    int64_t points;
    int64_t aligns_corners; /* whether -1 and 1 are the outer pixels' centers, or their edges */
    int64_t repeats_border; /* or else zeros lie outside */
} GridSampleArgs;

Status epkit_grid_sample(const GridSampleArgs *args, Run *run);
