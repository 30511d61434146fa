/* Transforming a Winograd convolution's weights. */
#include "kernels/winograd.h"

/* `count` floats of each tap of one segment. */
typedef struct {
    Panels source;
    float *target;
    int64_t count, tap_pitch, position_pitch;
} Weights;

INLINE void transform_segment(int down, int across, const void *context) {
    const Weights job = *(const Weights *)context;
    for (int64_t at = 0; at < job.count; at += LANES) {
        int64_t offset = at;
        float *target = job.target + at;
        Vector columns[MAX_POINTS][MAX_TAPS];
#pragma GCC unroll 8
        for (int i = 0; i < taps_of(down); i++) {
            Vector line[MAX_TAPS];
#pragma GCC unroll 8
            for (int j = 0; j < taps_of(across); j++, offset += job.tap_pitch)
                line[j] = load_panels(job.source, offset);
#pragma GCC unroll 8
            for (int j = 0; j < points_of(across); j++)
                columns[j][i] = transformed_taps(across, j, line);
        }
#pragma GCC unroll 8
        for (int i = 0; i < points_of(down); i++) {
#pragma GCC unroll 8
            for (int j = 0; j < points_of(across); j++, target += job.position_pitch)
                store(target, transformed_taps(down, i, columns[j]));
        }
    }
}

void transform_weights(const Winograd *plan, const WeightPanel *panel, const Chunk *chunk) {
    const int64_t channels = plan->conv->depth, width = chunk->width;
    const int64_t end = chunk->begin + chunk->depth;
    Weights job = {.target = chunk->weights,
                   .tap_pitch = channels * width,
                   .position_pitch = plan->weights_pitch};
    for (int64_t k = chunk->begin; k < end; k += job.count / width, job.target += job.count) {
        Segment segment = segment_of(plan, k / channels);
        int64_t tap = segment.down * plan->x->kernel + segment.across, channel = k % channels;
        job.source = panels_past(panel->weights, tap * job.tap_pitch + channel * width);
        job.count = min_of(end - k, channels - channel) * width;
        specialize(segment.form, transform_segment, &job);
        if (segment.form.across != plan->form.across)
            memset(job.target + (plan->positions - 1) * job.position_pitch, 0,
                   (size_t)job.count * sizeof(float));
    }
}
