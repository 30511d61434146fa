/* Between float32 and the other element types. */
#pragma once
#include "runtime/run.h"

INLINE int64_t size_of_type(ElementType type) {
    static const int64_t sizes[] = {
        [TYPE_FLOAT32] = 4, [TYPE_FLOAT16] = 2, [TYPE_BOOL] = 1,  [TYPE_UINT8] = 1,
        [TYPE_INT8] = 1,    [TYPE_INT32] = 4,   [TYPE_INT64] = 8,
    };
    return sizes[type];
}

/* Reads `count` elements that lie `stride` apart. */
void to_floats(ElementType type, const void *source, int64_t stride, float *target, int64_t count);

/* For float32, float16, bool and 8-bit integers. The last are rounded to even and saturated, and
 * NaN becomes the lowest, as QuantizeLinear wants. */
void from_floats(ElementType type, const float *source, void *target, int64_t count);
