/* From a tile's integer sums to what is stored. */
#pragma once
#include "kernels/integer_tile.h"

/* Where a tile lies in the output, and its columns' numbers, padded to whole vectors. */
typedef struct {
    int64_t row, column; /* counted through all groups */
    int64_t offset;      /* of its corner, in elements */
    int height, width;
    const float *scale, *bias;
} TilePlace;

void finish_integer_tile(const IntegerProductArgs *args, const Run *run, const TilePlace *place,
                         IntegerSums sums);
