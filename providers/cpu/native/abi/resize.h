/* Resizing two adjacent axes of [outer][y][x][inner]. */
#pragma once
#include "abi/common.h"

/* Output i lies at (i * step + start) / divisor of the input, exactly. */
typedef struct {
    int64_t size;
    int64_t pitch;
    int64_t output;
    int64_t step;
    int64_t start;
    int64_t divisor;
} ResizeAxis;

typedef struct {
    Ref input;
    Ref output;
    int64_t blends; /* linearly; otherwise a position is rounded down */
    int64_t outer;
    int64_t outer_pitch;
    int64_t inner;
    int64_t output_stride; /* from one output of `inner` floats to the next */
    ResizeAxis y;
    ResizeAxis x;
} ResizeArgs;

Status epkit_resize(const ResizeArgs *args, Run *run);
