/* With only a few square patches, storing the transformed weights would take longer than using
 * them. Here they go from the transform to the products in registers. */
#include "kernels/winograd.h"

enum { N = SQUARE_POINTS, CHUNK_DEPTH = LANES };

typedef Vector Sums[N][FEW_PATCHES];

/* One vector of columns, over some of the depth. */
typedef struct {
    const float *weights, *inputs;
    float *products;
    int64_t width, tap_pitch;
    int64_t ahead; /* floats from these weights to those of the next chunk */
    bool accumulates;
} Chunk;

INLINE void add_terms(int row, const Chunk *chunk, Sums sums) {
    const int64_t pitch = FEW_PATCHES * LANES, tap_pitch = chunk->tap_pitch;
    const float *weights = chunk->weights, *inputs = chunk->inputs + row * N * pitch;
#pragma GCC unroll 1
    for (int64_t k = 0; k < CHUNK_DEPTH; k++, weights += chunk->width, inputs++) {
        Vector taps[3];
#pragma GCC unroll 3
        for (int j = 0; j < 3; j++) {
            Vector column[3];
#pragma GCC unroll 3
            for (int i = 0; i < 3; i++) column[i] = load(weights + (i * 3 + j) * tap_pitch);
            taps[j] = transformed_taps(N, row, column);
        }
#pragma GCC unroll 2
        for (int tap = row * 9 / N; tap < (row + 1) * 9 / N; tap++) /* each row fetches its share */
            __builtin_prefetch(weights + tap * tap_pitch + chunk->ahead, 0, 2);
#pragma GCC unroll 8
        for (int j = 0; j < N; j++) {
            Vector weight = transformed_taps(N, j, taps);
#pragma GCC unroll 4
            for (int p = 0; p < FEW_PATCHES; p++)
                sums[j][p] = multiply_add(splat(inputs[j * pitch + p * LANES]), weight, sums[j][p]);
        }
    }
}

INLINE void multiply_row(const Winograd *plan, int row, const Chunk *chunk) {
    Sums sums = {{{0}}};
    add_terms(row, chunk, sums);
#pragma GCC unroll 8
    for (int j = 0; j < N; j++) {
#pragma GCC unroll 4
        for (int p = 0; p < FEW_PATCHES; p++) {
            float *target =
                chunk->products + (row * N + j) * plan->products_pitch + p * chunk->width;
            store(target, chunk->accumulates ? load(target) + sums[j][p] : sums[j][p]);
        }
    }
}

void multiply_few_patches(const Winograd *plan, const WeightPanel *panel, const float *inputs,
                          float *products) {
    const int64_t width = panel->padded_width, tap_pitch = plan->depth * width;
    for (int64_t k = 0; k < plan->depth; k += CHUNK_DEPTH) {
        bool is_last = k + CHUNK_DEPTH >= plan->depth;
        for (int64_t column = 0; column < width; column += LANES) {
            Chunk chunk = {
                .weights = panel->weights + k * width + column,
                .inputs = inputs + k * N * N * FEW_PATCHES,
                .products = products + column,
                .width = width,
                .tap_pitch = tap_pitch,
                .ahead = is_last ? 9 * tap_pitch - k * width : CHUNK_DEPTH * width,
                .accumulates = k > 0,
            };
#pragma GCC unroll 8
            for (int row = 0; row < N; row++) multiply_row(plan, row, &chunk);
        }
    }
}
