#include "abi/products.h"
#include "kernels/finish.h"
#include "kernels/window.h"

enum { PIXELS = 8, SEGMENT = 64 };

typedef struct {
    const DepthwiseArgs *args;
    const Run *run;
    int64_t segments; /* a task is up to SEGMENT pixels of one output row */
} Depthwise;

/* Adjacent output pixels that use the same taps. */
typedef struct {
    const float *image, *weights;
    float *output;
    Taps down, across;
    Finish finish;
} Strip;

INLINE void convolve_lanes(const DepthwiseArgs *args, const Strip *strip, int pixels,
                           int64_t channel, int64_t count) {
    const WindowAxis *y = &args->window[0], *x = &args->window[1];
    int64_t padded = round_up(args->channels, LANES), step = x->stride * x->pitch;
    Vector sums[PIXELS] = {{0}};
    for (int64_t i = strip->down.begin; i < strip->down.end; i++) {
        const float *row =
            strip->image + (strip->down.origin + i * y->dilation) * y->pitch + channel;
        for (int64_t j = strip->across.begin; j < strip->across.end; j++) {
            Vector weight = load(strip->weights + (i * x->kernel + j) * padded + channel);
            const float *source = row + (strip->across.origin + j * x->dilation) * x->pitch;
#pragma GCC unroll 8
            for (int p = 0; p < pixels; p++)
                sums[p] = multiply_add(load_some(source + p * step, count), weight, sums[p]);
        }
    }
#pragma GCC unroll 8
    for (int p = 0; p < pixels; p++) {
        Vector result = finish_vector(&strip->finish, sums[p], p, channel, count);
        store_some(strip->output + p * args->output_stride + channel, result, count);
    }
}

INLINE void convolve_strip(const DepthwiseArgs *args, const Strip *strip, int pixels) {
    int64_t channel = 0;
    for (; channel + LANES <= args->channels; channel += LANES)
        convolve_lanes(args, strip, pixels, channel, LANES);
    if (channel < args->channels)
        convolve_lanes(args, strip, pixels, channel, args->channels - channel);
    finish_stored(&strip->finish, strip->output, pixels, args->channels, args->output_stride);
}

static bool shares_taps(const WindowAxis *x, const Taps *first, int64_t last_pixel) {
    Taps last = taps_inside(x, last_pixel);
    return first->begin == last.begin && first->end == last.end;
}

static void convolve_segment(const Depthwise *job, int64_t row, int64_t begin, int64_t end) {
    const DepthwiseArgs *args = job->args;
    const WindowAxis *y = &args->window[0], *x = &args->window[1];
    Strip strip = {
        .image = (const float *)at(job->run, args->input) + row / y->output * args->image_pitch,
        .weights = at(job->run, args->weights),
        .down = taps_inside(y, row % y->output),
    };
    for (int64_t column = begin; column < end;) {
        int64_t pixel = row * x->output + column;
        strip.across = taps_inside(x, column);
        strip.output = (float *)at(job->run, args->output) + pixel * args->output_stride;
        strip.finish = finish_at(job->run, &args->epilogue, pixel, 0);
        if (column + PIXELS <= end && shares_taps(x, &strip.across, column + PIXELS - 1)) {
            convolve_strip(args, &strip, PIXELS);
            column += PIXELS;
        } else if (column + 3 <= end && shares_taps(x, &strip.across, column + 2)) {
            convolve_strip(args, &strip, 3);
            column += 3;
        } else {
            convolve_strip(args, &strip, 1);
            column += 1;
        }
    }
}

static void convolve_range(const void *context, int64_t begin, int64_t end, int thread) {
    const Depthwise *job = context;
    (void)thread;
    for (int64_t index = begin; index < end; index++) {
        int64_t column = index % job->segments * SEGMENT;
        int64_t last = min_of(column + SEGMENT, job->args->window[1].output);
        convolve_segment(job, index / job->segments, column, last);
    }
}

Status epkit_depthwise(const DepthwiseArgs *args, Run *run) {
    const WindowAxis *y = &args->window[0], *x = &args->window[1];
    Depthwise job = {args, run, ceil_div(x->output, SEGMENT)};
    int64_t vectors = min_of(x->output, SEGMENT) * ceil_div(args->channels, LANES);
    return run_ranges(run, args->images * y->output * job.segments,
                      0.3 * (double)(vectors * (y->kernel * x->kernel + 4)), convolve_range, &job);
}
