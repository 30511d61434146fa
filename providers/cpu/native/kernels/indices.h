/* Elements of bool, int32 and int64 tensors, all taken as 64-bit integers. */
#pragma once
#include <string.h>

#include "abi/indices.h"
#include "runtime/run.h"

INLINE int64_t read_integer(const void *source, int64_t type, int64_t i) {
    if (type == TYPE_INT64) return ((const int64_t *)source)[i];
    return type == TYPE_INT32 ? ((const int32_t *)source)[i] : ((const uint8_t *)source)[i] != 0;
}

INLINE void write_integer(void *target, int64_t type, int64_t i, uint64_t value) {
    if (type == TYPE_INT64) ((uint64_t *)target)[i] = value;
    else if (type == TYPE_INT32) ((uint32_t *)target)[i] = (uint32_t)value;
    else ((uint8_t *)target)[i] = value != 0;
}

/* A copy that stores to the tensors cannot alias. A step holds only the sizes that are in use. */
INLINE PointsArgs local_points(const PointsArgs *args) {
    PointsArgs local = {0};
    memcpy(&local, args, offsetof(PointsArgs, sizes));
    for (int64_t axis = 0; axis < args->axes; axis++) local.sizes[axis] = args->sizes[axis];
    return local;
}
