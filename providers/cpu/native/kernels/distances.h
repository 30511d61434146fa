/* Holding rows against fixed points. */
#pragma once
#include "abi/points.h"
#include "runtime/run.h"

/* Fills a row of `points->count` floats for each of at most POINT_BLOCK_ROWS rows. */
void measure_rows(const Run *run, const Points *points, const float *input, int64_t rows,
                  float *output);

INLINE double nanoseconds_to_measure(const Points *points) {
    return 0.03 * (double)points->count * (double)(points->features + 4);
}
