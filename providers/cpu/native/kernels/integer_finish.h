/* From a tile's integer sums to what is stored. */
#pragma once
#include "kernels/integer_tile.h"

/* A product's output, with its arguments resolved and in the types that the loops need. */
typedef struct {
    const Run *run;
    const Epilogue *epilogue;
    ElementType type;
    void *output;
    const uint8_t *other; /* codes to add, or null */
    const uint8_t *table; /* or null */
    int64_t stride;
    bool other_is_signed;
    int32_t zero_point;
    float low, high, own_scale, other_scale, shift, sum_low, sum_high;
} Target;

Target target_of(const IntegerProductArgs *args, const Run *run);

/* Where a tile lies in the output, and its columns' numbers, padded to whole vectors. */
typedef struct {
    int64_t row, column; /* counted through all groups */
    int height, width;
    const float *scale, *bias;
} TilePlace;

/* The output and the other codes are seldom near, and there is time to get them while multiplying.
 */
INLINE void prefetch_target(const Target *target, const TilePlace *place) {
    const int64_t size = target->type == TYPE_FLOAT32 || target->type == TYPE_INT32 ? 4 : 1;
    int64_t offset = place->row * target->stride + place->column;
    for (int r = 0; r < place->height; r++, offset += target->stride) {
        for (int64_t byte = 0; byte < place->width * size; byte += 64)
            __builtin_prefetch((char *)target->output + offset * size + byte, 1, 3);
        for (int64_t byte = 0; target->other && byte < place->width; byte += 64)
            __builtin_prefetch(target->other + offset + byte);
    }
}

void finish_integer_tile(const Target *target, const TilePlace *place, IntegerSums sums);

/* The last part of that, which remains for a tile that has written its codes itself. */
void look_up_codes(const Target *target, const TilePlace *place);
