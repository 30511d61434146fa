#include <math.h>

#include "abi/pooling.h"
#include "kernels/footprint.h"
#include "simd/vector.h"

typedef struct {
    const PoolArgs *args;
    const Run *run;
    Footprint footprint;
} Pooling;

INLINE Vector pool_lanes(const WindowAxis window[3], const Taps taps[3], const float *image,
                         int64_t count, bool takes_max) {
    Vector result = splat(takes_max ? -INFINITY : 0.0f);
    for (int64_t i = taps[0].begin; i < taps[0].end; i++) {
        const float *plane = image + (taps[0].origin + i * window[0].dilation) * window[0].pitch;
        for (int64_t j = taps[1].begin; j < taps[1].end; j++) {
            const float *row = plane + (taps[1].origin + j * window[1].dilation) * window[1].pitch;
            for (int64_t k = taps[2].begin; k < taps[2].end; k++) {
                int64_t offset = (taps[2].origin + k * window[2].dilation) * window[2].pitch;
                Vector x = load_some(row + offset, count);
                result = takes_max ? larger(result, x) : result + x;
            }
        }
    }
    return result;
}

static void pool_pixel(const Pooling *job, const Position *pixel, float *output) {
    const PoolArgs *args = job->args;
    const float *image =
        (const float *)at(job->run, args->input) + pixel->outer * args->image_pitch;
    Taps taps[3];
    float divisor = 1;
    for (int axis = 0; axis < 3; axis++) {
        const WindowAxis *window = &args->window[axis];
        Taps counted = taps[axis] = taps_inside(window, pixel->along[axis]);
        if (args->kind == POOL_AVERAGE_WITH_PADDING)
            counted = taps_within(window, pixel->along[axis], -window->before,
                                  window->size + window->after);
        divisor *= (float)(counted.end - counted.begin);
    }
    for (int64_t channel = 0; channel < args->channels; channel += LANES) {
        int64_t count = min_of(LANES, args->channels - channel);
        Vector result =
            args->kind == POOL_MAX
                ? pool_lanes(args->window, taps, image + channel, count, true)
                : pool_lanes(args->window, taps, image + channel, count, false) / divisor;
        store_some(output + channel, result, count);
    }
}

INLINE void pool_inner_lanes(const Footprint *footprint, const float *first, float *target,
                             int64_t count, bool takes_max) {
    Vector result = load_some(first, count);
    for (int64_t tap = 1; tap < footprint->taps; tap++) {
        Vector x = load_some(first + footprint->offsets[tap], count);
        result = takes_max ? larger(result, x) : result + x;
    }
    store_some(target, takes_max ? result : result / (float)footprint->taps, count);
}

/* `count` pixels along the last axis, none of which touches the padding. */
INLINE void pool_inner(const Pooling *job, const Position *pixel, int64_t count, float *output,
                       bool takes_max) {
    const PoolArgs *args = job->args;
    const int64_t channels = args->channels, stride = args->output_stride;
    const int64_t step = args->window[2].stride * args->window[2].pitch;
    const float *first = (const float *)at(job->run, args->input) +
                         pixel->outer * args->image_pitch + first_tap_offset(args->window, pixel);
    for (int64_t p = 0; p < count; p++) {
        const float *source = first + p * step;
        float *target = output + p * stride;
        int64_t c = 0;
        for (; c + LANES <= channels; c += LANES)
            pool_inner_lanes(&job->footprint, source + c, target + c, LANES, takes_max);
        if (c < channels)
            pool_inner_lanes(&job->footprint, source + c, target + c, channels - c, takes_max);
    }
}

static void pool_range(const void *context, int64_t begin, int64_t end, int thread) {
    const Pooling *job = context;
    Position pixel = position_of(begin, job->footprint.outputs);
    (void)thread;
    while (begin < end) {
        float *output = (float *)at(job->run, job->args->output) + begin * job->args->output_stride;
        int64_t inner = min_of(inner_run(&job->footprint, &pixel), end - begin);
        if (!inner) pool_pixel(job, &pixel, output);
        else if (job->args->kind == POOL_MAX) pool_inner(job, &pixel, inner, output, true);
        else pool_inner(job, &pixel, inner, output, false);
        advance_by(&pixel, max_of(inner, 1), job->footprint.outputs);
        begin += max_of(inner, 1);
    }
}

Status epkit_pool(const PoolArgs *args, Run *run) {
    const WindowAxis *window = args->window;
    Pooling job = {.args = args, .run = run};
    measure_footprint(window, &job.footprint);
    int64_t pixels = args->images * window[0].output * window[1].output * window[2].output;
    int64_t vectors = job.footprint.taps * ceil_div(args->channels, LANES);
    return run_ranges(run, pixels, 2 + 0.6 * (double)vectors, pool_range, &job);
}
