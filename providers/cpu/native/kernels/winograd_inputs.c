/* Transforming a Winograd convolution's two operands. */
#include "kernels/winograd.h"

/* Points to `n` input pixels of the row that is `down` taps below the corner's first. */
INLINE void locate_line(const Winograd *plan, int n, Corner corner, int64_t down, int64_t across,
                        const float **pixels) {
    const WindowAxis *y = plan->y, *x = plan->x;
    int64_t row = corner.y * y->stride + down * y->dilation - y->before;
    int64_t start = corner.image * plan->conv->image_pitch + row * y->pitch;
    uint64_t width = (uint64_t)row < (uint64_t)y->size ? (uint64_t)x->size : 0;
#pragma GCC unroll 8
    for (int i = 0; i < n; i++) {
        int64_t column = corner.x + (across + i) * x->dilation - x->before;
        pixels[i] =
            (uint64_t)column < width ? plan->input + start + column * x->pitch : plan->zeros;
    }
}

static void transform_square(const Winograd *plan, Corner corner, float *target) {
    enum { N = SQUARE_POINTS };
    const int64_t channels = plan->conv->depth, pitch = plan->inputs_pitch;
    const int64_t ahead = 2 * SPAN * plan->x->dilation * plan->x->pitch; /* the patch after next */
    const float *pixels[N][N];
    for (int i = 0; i < N; i++) locate_line(plan, N, corner, i, 0, pixels[i]);
    for (int64_t next = 0; next < channels; next += LANES) {
        int64_t c = min_of(next, channels - LANES); /* the last vector overlaps the one before */
        float *lanes = target + c * (plan->has_few_patches ? N * N * FEW_PATCHES : 1);
        Vector columns[N][N];
#pragma GCC unroll 1
        for (int i = 0; i < N; i++) {
            Vector line[N];
#pragma GCC unroll 8
            for (int j = 0; j < N; j++) line[j] = load(pixels[i][j] + c);
#pragma GCC unroll 4
            for (int j = N - SPAN; j < N; j++) __builtin_prefetch(pixels[i][j] + c + ahead);
#pragma GCC unroll 8
            for (int j = 0; j < N; j++) columns[j][i] = transformed_input(N, j, line);
        }
#pragma GCC unroll 1
        for (int j = 0; j < N; j++) {
            Vector column[N];
#pragma GCC unroll 8
            for (int i = 0; i < N; i++) column[i] = columns[j][i];
#pragma GCC unroll 8
            for (int i = 0; i < N; i++)
                store(lanes + (i * N + j) * pitch, transformed_input(N, i, column));
        }
    }
}

INLINE void transform_lines(const Winograd *plan, int n, Corner corner, float *target) {
    const int64_t channels = plan->conv->depth, pitch = plan->inputs_pitch;
    for (int64_t down = 0; down < plan->y->kernel; down++) {
        for (int64_t across = 0; across < plan->x->kernel; across += plan->taps) {
            const float *pixels[MAX_POINTS];
            locate_line(plan, n, corner, down, across, pixels);
            for (int64_t next = 0; next < channels; next += LANES) {
                int64_t c = min_of(next, channels - LANES);
                Vector line[MAX_POINTS];
#pragma GCC unroll 8
                for (int j = 0; j < n; j++) line[j] = load(pixels[j] + c);
#pragma GCC unroll 8
                for (int j = 0; j < n; j++)
                    store(target + j * pitch + c, transformed_input(n, j, line));
            }
            target += channels;
        }
    }
}

void transform_patch(const Winograd *plan, Corner corner, float *target) {
    if (plan->is_square) transform_square(plan, corner, target);
    else if (plan->points == 5) transform_lines(plan, 5, corner, target);
    else if (plan->points == 6) transform_lines(plan, 6, corner, target);
    else if (plan->points == 7) transform_lines(plan, 7, corner, target);
    else transform_lines(plan, 8, corner, target);
}

INLINE void store_points(int n, const Vector *taps, float *target, int64_t pitch) {
#pragma GCC unroll 8
    for (int j = 0; j < n; j++) store(target + j * pitch, transformed_taps(n, j, taps));
}

/* `count` floats of each of nine taps, which lie `tap_pitch` apart. */
INLINE void transform_square_taps(int row, const float *source, int64_t tap_pitch, int64_t count,
                                  float *target, int64_t pitch) {
    for (int64_t i = 0; i < count; i += LANES) {
        Vector taps[3];
#pragma GCC unroll 3
        for (int j = 0; j < 3; j++) {
            Vector column[3];
#pragma GCC unroll 3
            for (int k = 0; k < 3; k++) column[k] = load(source + (k * 3 + j) * tap_pitch + i);
            taps[j] = transformed_taps(SQUARE_POINTS, row, column);
        }
        store_points(SQUARE_POINTS, taps, target + i, pitch);
    }
}

INLINE void transform_segments(const Winograd *plan, int n, const WeightPanel *panel, int64_t begin,
                               int64_t end, float *target) {
    const int64_t channels = plan->conv->depth, width = panel->padded_width;
    const int64_t tap_pitch = channels * width, pitch = plan->weights_pitch;
    while (begin < end) {
        int64_t segment = begin / channels, c = begin % channels;
        int64_t rows = min_of(end - begin, channels - c);
        int64_t across = segment % plan->segments_across * plan->taps;
        int64_t first_tap = segment / plan->segments_across * plan->x->kernel + across;
        int64_t present = plan->x->kernel - across; /* the last segment may be short */
        const float *source = panel->weights + first_tap * tap_pitch + c * width;
        for (int64_t i = 0; i < rows * width; i += LANES) {
            Vector taps[MAX_POINTS];
#pragma GCC unroll 8
            for (int k = 0; k < n - SPAN + 1; k++)
                taps[k] = k < present ? load(source + k * tap_pitch + i) : splat(0.0f);
            store_points(n, taps, target + i, pitch);
        }
        target += rows * width;
        begin += rows;
    }
}

static void transform_square_weights(const Winograd *plan, const WeightPanel *panel, int row,
                                     int64_t begin, int64_t end, float *target) {
    const float *source = panel->weights + begin * panel->padded_width;
    int64_t tap_pitch = plan->depth * panel->padded_width, pitch = plan->weights_pitch;
    int64_t count = (end - begin) * panel->padded_width;
    switch (row) {
    case 0: transform_square_taps(0, source, tap_pitch, count, target, pitch); break;
    case 1: transform_square_taps(1, source, tap_pitch, count, target, pitch); break;
    case 2: transform_square_taps(2, source, tap_pitch, count, target, pitch); break;
    case 3: transform_square_taps(3, source, tap_pitch, count, target, pitch); break;
    case 4: transform_square_taps(4, source, tap_pitch, count, target, pitch); break;
    default: transform_square_taps(5, source, tap_pitch, count, target, pitch); break;
    }
}

void transform_weights(const Winograd *plan, const WeightPanel *panel, int row, int64_t begin,
                       int64_t end, float *target) {
    if (plan->is_square) transform_square_weights(plan, panel, row, begin, end, target);
    else if (plan->points == 5) transform_segments(plan, 5, panel, begin, end, target);
    else if (plan->points == 6) transform_segments(plan, 6, panel, begin, end, target);
    else if (plan->points == 7) transform_segments(plan, 7, panel, begin, end, target);
    else transform_segments(plan, 8, panel, begin, end, target);
}
