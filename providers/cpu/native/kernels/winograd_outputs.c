/* Recovering a Winograd convolution's outputs from its products. */
#include "kernels/winograd.h"

/* A patch's outputs for one panel. */
typedef Vector Outputs[SPAN][SPAN][TILE_VECTORS];

/* These return the sum of what they write, which is finite only if all of that is. */
INLINE Vector recover_line(int n, const Vector *products, Vector line[SPAN][TILE_VECTORS], int v) {
    Vector total = splat(-0.0f);
#pragma GCC unroll 4
    for (int j = 0; j < SPAN; j++) total += line[j][v] = recovered_output(n, j, products);
    return total;
}

INLINE Vector recover_flat(int n, const float *products, int64_t pitch, Outputs outputs, int v) {
    Vector line[MAX_POINTS];
#pragma GCC unroll 8
    for (int j = 0; j < n; j++) line[j] = load(products + j * pitch);
    return recover_line(n, line, outputs[0], v);
}

INLINE Vector recover_square(const float *products, int64_t pitch, Outputs outputs, int v) {
    enum { N = SQUARE_POINTS };
    Vector lines[SPAN][N], total = splat(-0.0f);
#pragma GCC unroll 8
    for (int j = 0; j < N; j++) {
        Vector column[N];
#pragma GCC unroll 8
        for (int i = 0; i < N; i++) column[i] = load(products + (i * N + j) * pitch);
#pragma GCC unroll 4
        for (int i = 0; i < SPAN; i++) lines[i][j] = recovered_output(N, i, column);
    }
#pragma GCC unroll 4
    for (int i = 0; i < SPAN; i++) total += recover_line(N, lines[i], outputs[i], v);
    return total;
}

static Vector direct_sum(const Winograd *plan, const WeightPanel *panel, Corner pixel, int v) {
    const WindowAxis *y = plan->y, *x = plan->x;
    const float *weights = panel->weights + v * LANES;
    Vector sum = splat(0.0f);
    for (int64_t i = 0; i < y->kernel; i++) {
        for (int64_t j = 0; j < x->kernel; j++) {
            int64_t row = pixel.y * y->stride + i * y->dilation - y->before;
            int64_t column = pixel.x + j * x->dilation - x->before;
            int64_t start =
                pixel.image * plan->conv->image_pitch + row * y->pitch + column * x->pitch;
            bool inside = row >= 0 && row < y->size && column >= 0 && column < x->size;
            const float *source = inside ? plan->input + start : plan->zeros;
            for (int64_t c = 0; c < plan->conv->depth; c++, weights += panel->padded_width)
                sum = multiply_add(splat(source[c]), load(weights), sum);
        }
    }
    return sum;
}

/* The transforms spread a NaN or an infinity over the patch, and overflow sooner than sums do. */
static void sum_directly(const Winograd *plan, const WeightPanel *panel, Corner corner,
                         Outputs outputs) {
    for (int i = 0; i < (plan->is_square ? SPAN : 1); i++) {
        for (int j = 0; j < SPAN; j++) {
            Corner pixel = {corner.image, corner.y + i * plan->y->dilation,
                            corner.x + j * plan->x->dilation};
            for (int v = 0; v * LANES < panel->width; v++)
                outputs[i][j][v] = direct_sum(plan, panel, pixel, v);
        }
    }
}

/* Tells whether all are finite. */
static bool recover_outputs(const Winograd *plan, const float *products, int64_t width,
                            Outputs outputs) {
    const int64_t pitch = plan->products_pitch;
    Vector total = splat(0.0f);
    for (int v = 0; v * LANES < width; v++, products += LANES) {
        if (plan->is_square) total += recover_square(products, pitch, outputs, v);
        else if (plan->points == 5) total += recover_flat(5, products, pitch, outputs, v);
        else if (plan->points == 6) total += recover_flat(6, products, pitch, outputs, v);
        else if (plan->points == 7) total += recover_flat(7, products, pitch, outputs, v);
        else total += recover_flat(8, products, pitch, outputs, v);
    }
    return !any_lane(total - total != 0.0f);
}

/* `count` outputs, which lie `stride` floats apart. So do the rows of `finish`. */
INLINE void store_line(const Finish *finish, Vector line[SPAN][TILE_VECTORS], int64_t count,
                       int64_t width, float *target, int64_t stride) {
    for (int64_t j = 0; j < count; j++) {
        int64_t i = 0;
        for (; i + LANES <= width; i += LANES)
            store(target + j * stride + i, finish_vector(finish, line[j][i / LANES], j, i, LANES));
        if (i < width)
            store_some(target + j * stride + i,
                       finish_vector(finish, line[j][i / LANES], j, i, width - i), width - i);
    }
}

void recover_patch(const Winograd *plan, const WeightPanel *panel, Corner corner,
                   const float *products, const Finish *finish, float *output) {
    const WindowAxis *y = plan->y, *x = plan->x;
    Outputs outputs;
    if (!recover_outputs(plan, products, panel->width, outputs))
        sum_directly(plan, panel, corner, outputs);
    int64_t count = SPAN, stride = x->dilation * plan->conv->output_stride;
    while (corner.x + (count - 1) * x->dilation >= x->output) count--;
    for (int i = 0; i < (plan->is_square ? SPAN : 1); i++) {
        int64_t row = corner.y + i * y->dilation;
        if (row >= y->output) break;
        int64_t pixel = (corner.image * y->output + row) * x->output + corner.x;
        float *target = output + pixel * plan->conv->output_stride;
        Finish here = *finish;
        move_finish(&here, pixel);
        here.residual_stride *= x->dilation;
        here.late_residual_stride *= x->dilation;
        store_line(&here, outputs[i], count, panel->width, target, stride);
        finish_stored(&here, target, count, panel->width, stride);
    }
}
