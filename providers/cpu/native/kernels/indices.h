/* What gathers and scatters share. */
#pragma once
#include <string.h>

#include "abi/indices.h"
#include "runtime/run.h"

INLINE int64_t read_index(const void *source, int64_t type, int64_t i) {
    return type == TYPE_INT64 ? ((const int64_t *)source)[i] : ((const int32_t *)source)[i];
}

INLINE bool is_out_of_range(int64_t index, int64_t size) { return index < -size || index >= size; }

/* A copy that stores to the tensors cannot alias. A step holds only the sizes that are in use. */
INLINE PointsArgs local_points(const PointsArgs *args) {
    PointsArgs local = {0};
    memcpy(&local, args, offsetof(PointsArgs, sizes));
    for (int64_t axis = 0; axis < args->axes; axis++) local.sizes[axis] = args->sizes[axis];
    return local;
}
