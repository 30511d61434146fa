/* An epilogue, with its addresses resolved for one tile. */
#pragma once
#include <math.h>

#include "kernels/unary.h"
#include "simd/vector.h"

typedef struct {
    const float *scale, *bias, *residual; /* at the tile's corner, or null */
    int64_t residual_stride;
    float low, high;
    const Unary *activation;                             /* null unless it is more than a clip */
    const float *late_scale, *late_bias, *late_residual; /* after the activation */
    int64_t late_residual_stride;
} Finish;

/* The epilogue of the tile whose corner is at `row` and `column`. */
INLINE Finish finish_at(const Run *run, const Epilogue *epilogue, int64_t row, int64_t column) {
    const Unary *activation = &epilogue->activation;
    bool clips = activation->kind == UNARY_CLIP;
    return (Finish){
        .scale = optional_floats(run, epilogue->scale, column),
        .bias = optional_floats(run, epilogue->bias, column),
        .residual =
            optional_floats(run, epilogue->residual, row * epilogue->residual_stride + column),
        .residual_stride = epilogue->residual_stride,
        .low = clips ? (float)activation->alpha : -INFINITY,
        .high = clips ? (float)activation->beta : INFINITY,
        .activation = clips || activation->kind == UNARY_NONE ? NULL : activation,
        .late_scale = optional_floats(run, epilogue->late_scale, column),
        .late_bias = optional_floats(run, epilogue->late_bias, column),
        .late_residual = optional_floats(run, epilogue->late_residual,
                                         row * epilogue->late_residual_stride + column),
        .late_residual_stride = epilogue->late_residual_stride,
    };
}

/* Moves the corner down by `rows`. */
INLINE void move_finish(Finish *finish, int64_t rows) {
    if (finish->residual) finish->residual += rows * finish->residual_stride;
    if (finish->late_residual) finish->late_residual += rows * finish->late_residual_stride;
}

/* The part that is done in registers, to `count` sums at `row` and `column` of the tile. */
INLINE Vector finish_vector(const Finish *finish, Vector sum, int64_t row, int64_t column,
                            int64_t count) {
    if (finish->scale) sum *= load_some(finish->scale + column, count);
    if (finish->bias) sum += load_some(finish->bias + column, count);
    if (finish->residual)
        sum += load_some(finish->residual + row * finish->residual_stride + column, count);
    return clamp(sum, finish->low, finish->high);
}

INLINE bool has_late_terms(const Finish *finish) {
    return finish->late_scale || finish->late_bias || finish->late_residual;
}

void apply_late_terms(const Finish *finish, float *tile, int64_t rows, int64_t width,
                      int64_t stride);

/* The rest, once the tile is stored and while it is still in the nearest cache. */
INLINE void finish_stored(const Finish *finish, float *tile, int64_t rows, int64_t width,
                          int64_t stride) {
    if (finish->activation) apply_unary(finish->activation, tile, tile, rows, width, stride);
    if (has_late_terms(finish)) apply_late_terms(finish, tile, rows, width, stride);
}
