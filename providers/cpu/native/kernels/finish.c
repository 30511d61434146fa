#include "kernels/finish.h"

INLINE void apply_to_lanes(const Finish *finish, float *target, int64_t row, int64_t column,
                           int64_t count) {
    Vector x = load_some(target, count);
    if (finish->late_scale) x *= load_some(finish->late_scale + column, count);
    if (finish->late_bias) x += load_some(finish->late_bias + column, count);
    if (finish->late_residual)
        x += load_some(finish->late_residual + row * finish->late_residual_stride + column, count);
    store_some(target, x, count);
}

void apply_late_terms(const Finish *finish, float *tile, int64_t rows, int64_t width,
                      int64_t stride) {
    const Finish terms = *finish;
    for (int64_t row = 0; row < rows; row++) {
        float *target = tile + row * stride;
        int64_t i = 0;
        for (; i + LANES <= width; i += LANES) apply_to_lanes(&terms, target + i, row, i, LANES);
        if (i < width) apply_to_lanes(&terms, target + i, row, i, width - i);
    }
}
