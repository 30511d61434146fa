/* Pooling, channels last. */
#pragma once
#include "abi/common.h"

typedef enum { POOL_MAX, POOL_AVERAGE, POOL_AVERAGE_WITH_PADDING } PoolKind;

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
