/* Pooling. No window holds only padding. */
#pragma once
#include "abi/common.h"

typedef enum { POOL_MAX, POOL_AVERAGE, POOL_AVERAGE_WITH_PADDING } PoolKind;

/* Channels last. */
typedef struct {
    Ref input;
    Ref output;
    int64_t images;
    int64_t image_pitch;
    int64_t channels;
    int64_t output_stride;
    int64_t kind;
    WindowAxis window[3];
} PoolArgs;

Status epkit_pool(const PoolArgs *args, Run *run);

/* Writes as int64 where each window's first maximum lies, counted as if the input were dense with
 * its channels first. A NaN beats any number. An image has fewer than 2^31 pixels. */
Status epkit_locate_maxima(const PoolArgs *args, Run *run);

/* [plane][y][x], where the elements of a row are adjacent. The output is dense. */
typedef struct {
    Ref input;
    Ref output;
    Scratch scratch;  /* nine times `row_room` floats */
    int64_t row_room; /* a row with all that its windows reach, and two vectors more */
    int64_t planes;
    int64_t plane_pitch;
    int64_t kind;
    WindowAxis y;
    WindowAxis x;
} PlanePoolArgs;

Status epkit_pool_planes(const PlanePoolArgs *args, Run *run);
