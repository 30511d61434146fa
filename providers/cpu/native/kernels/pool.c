#include <math.h>

#include "abi/pooling.h"
#include "kernels/window.h"
#include "simd/vector.h"

typedef struct {
    const PoolArgs *args;
    const Run *run;
    int64_t outputs[3];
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

static void pool_range(const void *context, int64_t begin, int64_t end, int thread) {
    const Pooling *job = context;
    float *output = at(job->run, job->args->output);
    Position pixel = position_of(begin, job->outputs);
    (void)thread;
    for (int64_t index = begin; index < end; index++, advance(&pixel, job->outputs))
        pool_pixel(job, &pixel, output + index * job->args->channels);
}

Status epkit_pool(const PoolArgs *args, Run *run) {
    const WindowAxis *window = args->window;
    Pooling job = {args, run, {window[0].output, window[1].output, window[2].output}};
    int64_t pixels = args->images * window[0].output * window[1].output * window[2].output;
    int64_t taps = window[0].kernel * window[1].kernel * window[2].kernel;
    return run_ranges(run, pixels, 10 + 0.7 * (double)(taps * ceil_div(args->channels, LANES)),
                      pool_range, &job);
}
