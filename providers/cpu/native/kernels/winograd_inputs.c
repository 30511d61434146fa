/* Transforming a Winograd convolution's input. */
#include "kernels/winograd.h"

/* One segment of each patch of a block. */
typedef struct {
    const Winograd *plan;
    const Block *block;
    Segment segment;
    float *target;
} Inputs;

typedef const float *Pixels[MAX_POINTS][MAX_POINTS];

INLINE void locate_patch(int down, int across, const Inputs *job, Corner corner, Pixels pixels) {
    const Winograd *plan = job->plan;
    const WindowAxis *y = plan->y, *x = plan->x;
    const int64_t top = corner.y * y->stride + job->segment.down * y->dilation - y->before;
    const int64_t left = corner.x * x->stride + job->segment.across * x->dilation - x->before;
#pragma GCC unroll 8
    for (int i = 0; i < points_of(down); i++) {
        int64_t row = top + i * y->dilation;
        int64_t start = corner.image * plan->conv->image_pitch + row * y->pitch;
        uint64_t width = (uint64_t)row < (uint64_t)y->size ? (uint64_t)x->size : 0;
#pragma GCC unroll 8
        for (int j = 0; j < points_of(across); j++) {
            int64_t column = left + j * x->dilation;
            pixels[i][j] =
                (uint64_t)column < width ? plan->input + start + column * x->pitch : plan->zeros;
        }
    }
}

INLINE void transform_lanes(int down, int across, Pixels pixels, int64_t channel, float *target,
                            int64_t pitch) {
    Vector columns[MAX_POINTS][MAX_POINTS];
#pragma GCC unroll 8
    for (int i = 0; i < points_of(down); i++) {
        Vector line[MAX_POINTS];
#pragma GCC unroll 8
        for (int j = 0; j < points_of(across); j++) line[j] = load(pixels[i][j] + channel);
#pragma GCC unroll 8
        for (int j = 0; j < points_of(across); j++)
            columns[j][i] = transformed_input(across, j, line);
    }
#pragma GCC unroll 8
    for (int i = 0; i < points_of(down); i++) {
#pragma GCC unroll 8
        for (int j = 0; j < points_of(across); j++, target += pitch)
            store(target, transformed_input(down, i, columns[j]));
    }
}

INLINE void transform_segment(int down, int across, const void *context) {
    const Inputs *job = context;
    const Winograd *plan = job->plan;
    const int64_t channels = plan->conv->depth, pitch = plan->inputs_pitch;
    for (int64_t patch = 0; patch < job->block->patches; patch++) {
        float *target = job->target + patch * plan->patch_pitch;
        Pixels pixels;
        locate_patch(down, across, job, job->block->corners[patch], pixels);
        for (int64_t next = 0; next < channels; next += LANES) {
            int64_t c = min_of(next, channels - LANES); /* the last overlaps the one before */
            transform_lanes(down, across, pixels, c, target + c, pitch);
        }
        if (across != plan->form.across)
            memset(target + points_of(across) * pitch, 0, (size_t)channels * sizeof(float));
    }
}

void transform_inputs(const Winograd *plan, const Block *block) {
    for (int64_t index = 0; index < plan->segments; index++) {
        Inputs job = {plan, block, segment_of(plan, index),
                      block->inputs + index * plan->conv->depth};
        specialize(job.segment.form, transform_segment, &job);
    }
}
