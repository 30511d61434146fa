/* Resizing. */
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

/* Two adjacent axes of [outer][y][x][inner]. */
typedef struct {
    Ref input;
    Ref output;
    int64_t type;   /* float32, or an 8-bit one, which is rounded to even */
    int64_t blends; /* linearly; otherwise a position is rounded down */
    int64_t outer;
    int64_t outer_pitch;
    int64_t inner;
    int64_t output_stride; /* from one output of `inner` elements to the next */
    ResizeAxis y;
    ResizeAxis x;
} ResizeArgs;

Status epkit_resize(const ResizeArgs *args, Run *run);

/* The inputs of one output: `count` from `first` on. */
typedef struct {
    int64_t first;
    int64_t count;
} TapRange;

/* Fills the tables of a filter, which is a triangle or Keys' cubic, made `wide / narrow` times as
 * wide to antialias. The weights of taps past an end of the axis go to that end, or are dropped. */
typedef struct {
    Ref ranges;  /* a TapRange for each output */
    Ref weights; /* [output][2 * reach] */
    ResizeAxis axis;
    int64_t reach; /* taps on each side of a position */
    int64_t wide;
    int64_t narrow;
    int64_t is_cubic;
    int64_t drops_outside;
    double cubic_coefficient;
} FilterTapsArgs;

Status epkit_filter_taps(const FilterTapsArgs *args, Run *run);

/* [outer][size][inner] to [outer][outputs][inner], by those tables. */
typedef struct {
    Ref input;
    Ref output;
    Ref ranges;
    Ref weights;
    int64_t reach;
    int64_t outer;
    int64_t size;
    int64_t outputs;
    int64_t inner;
} FilterArgs;

Status epkit_filter(const FilterArgs *args, Run *run);
