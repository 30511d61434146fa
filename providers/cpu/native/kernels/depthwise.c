#include "abi/products.h"
#include "kernels/finish.h"
#include "kernels/window.h"

enum { PIXELS = 8, SEGMENT = 64, WIDEST_SLIDING = 7 };

/* Up to PIXELS adjacent outputs of one row. */
typedef struct {
    const DepthwiseArgs *args;
    const float *image, *weights;
    float *output;
    Taps down;
    int64_t origin; /* the input column of the first output's first tap */
    int pixels;
    Finish finish;
} Strip;

typedef void (*ConvolveStrip)(const Strip *strip);

typedef struct {
    const DepthwiseArgs *args;
    const Run *run;
    int64_t segments; /* a task is up to SEGMENT pixels of one output row */
    ConvolveStrip convolve;
} Depthwise;

INLINE void store_sums(const Strip *strip, const Vector sums[PIXELS], int64_t channel,
                       int64_t count) {
    const Finish finish = strip->finish;
    const int64_t stride = strip->args->output_stride, pixels = strip->pixels;
    float *const output = strip->output + channel;
#pragma GCC unroll 8
    for (int p = 0; p < PIXELS; p++)
        if (p < pixels)
            store_some(output + p * stride, finish_vector(&finish, sums[p], p, channel, count),
                       count);
}

/* Loads each input once, for all the outputs that it has a part in. Bit q of `present` tells
 * whether the strip's input column q is inside the image. */
INLINE void slide_lanes(const Strip *strip, int kernel, int stride, uint32_t present,
                        int64_t channel) {
    const WindowAxis *y = &strip->args->window[0];
    const int64_t padded = round_up(strip->args->channels, LANES);
    const int64_t pitch = strip->args->window[1].pitch;
    Vector sums[PIXELS] = {{0}};
    for (int64_t i = strip->down.begin; i < strip->down.end; i++) {
        int64_t offset =
            (strip->down.origin + i * y->dilation) * y->pitch + strip->origin * pitch + channel;
        Vector weights[WIDEST_SLIDING];
#pragma GCC unroll 8
        for (int j = 0; j < kernel; j++)
            weights[j] = load(strip->weights + (i * kernel + j) * padded + channel);
#pragma GCC unroll 32
        for (int q = 0; q < (PIXELS - 1) * stride + kernel; q++, offset += pitch) {
            if (__builtin_expect(!(present >> q & 1), 0)) continue;
            Vector x = load(strip->image + offset);
#pragma GCC unroll 8
            for (int p = 0; p < PIXELS; p++) {
                int j = q - p * stride;
                if (j >= 0 && j < kernel) sums[p] = multiply_add(x, weights[j], sums[p]);
            }
        }
    }
    store_sums(strip, sums, channel, LANES);
}

INLINE void slide(const Strip *strip, int kernel, int stride) {
    int64_t channels = strip->args->channels, size = strip->args->window[1].size;
    int64_t span = (PIXELS - 1) * stride + kernel;
    int64_t begin = min_of(max_of(-strip->origin, 0), span);
    int64_t end = max_of(min_of(size - strip->origin, span), begin);
    uint32_t present = (1u << end) - (1u << begin);
    for (int64_t next = 0; next < channels; next += LANES) /* the last overlaps the one before */
        slide_lanes(strip, kernel, stride, present, min_of(next, channels - LANES));
}

static void slide_3(const Strip *strip) { slide(strip, 3, 1); }
static void slide_5(const Strip *strip) { slide(strip, 5, 1); }
static void slide_7(const Strip *strip) { slide(strip, 7, 1); }
static void slide_3_by_2(const Strip *strip) { slide(strip, 3, 2); }
static void slide_5_by_2(const Strip *strip) { slide(strip, 5, 2); }

INLINE void convolve_lanes(const Strip *strip, int64_t channel, int64_t count) {
    const WindowAxis y = strip->args->window[0], x = strip->args->window[1];
    const int64_t padded = round_up(strip->args->channels, LANES), step = x.stride * x.pitch;
    Vector sums[PIXELS] = {{0}};
    for (int64_t i = strip->down.begin; i < strip->down.end; i++) {
        const float *row = strip->image + (strip->down.origin + i * y.dilation) * y.pitch + channel;
        for (int64_t j = 0; j < x.kernel; j++) {
            Vector weight = load(strip->weights + (i * x.kernel + j) * padded + channel);
            int64_t column = strip->origin + j * x.dilation, offset = column * x.pitch;
            bool is_inside = column >= 0 && column + (PIXELS - 1) * x.stride < x.size;
#pragma GCC unroll 8
            for (int p = 0; p < PIXELS; p++)
                if (is_inside || (uint64_t)(column + p * x.stride) < (uint64_t)x.size)
                    sums[p] =
                        multiply_add(load_some(row + (offset + p * step), count), weight, sums[p]);
        }
    }
    store_sums(strip, sums, channel, count);
}

static void convolve_any(const Strip *strip) {
    int64_t channel = 0, channels = strip->args->channels;
    for (; channel + LANES <= channels; channel += LANES) convolve_lanes(strip, channel, LANES);
    if (channel < channels) convolve_lanes(strip, channel, channels - channel);
}

/* Term k of each lane lies at `firsts` + k of the inputs that this vector of groups reads. */
INLINE void convolve_group_lanes(const Strip *strip, Ints firsts, int64_t channel, int64_t count) {
    const DepthwiseArgs *args = strip->args;
    const WindowAxis y = args->window[0], x = args->window[1];
    const int64_t padded = round_up(args->channels, LANES), depth = args->depth;
    const int shift = __builtin_ctzll((uint64_t)args->columns);
    const float *image = strip->image + (channel >> shift) * depth;
    Vector sums[PIXELS] = {{0}};
    for (int64_t i = strip->down.begin; i < strip->down.end; i++) {
        const float *row = image + (strip->down.origin + i * y.dilation) * y.pitch;
        for (int64_t j = 0; j < x.kernel; j++) {
            const float *weights = strip->weights + (i * x.kernel + j) * depth * padded + channel;
            Vector inputs[PIXELS];
#pragma GCC unroll 8
            for (int p = 0; p < PIXELS; p++) {
                int64_t column = strip->origin + j * x.dilation + p * x.stride;
                inputs[p] = (uint64_t)column < (uint64_t)x.size
                                ? load_some(row + column * x.pitch, (count >> shift) * depth)
                                : splat(0.0f);
            }
            for (int32_t k = 0; k < depth; k++) {
                Vector weight = load(weights + k * padded);
#pragma GCC unroll 8
                for (int p = 0; p < PIXELS; p++)
                    sums[p] = multiply_add(picked(inputs[p], firsts + k), weight, sums[p]);
            }
        }
    }
    store_sums(strip, sums, channel, count);
}

static void convolve_groups(const Strip *strip) {
    const DepthwiseArgs *args = strip->args;
    Ints firsts =
        (lane_numbers() >> __builtin_ctzll((uint64_t)args->columns)) * (int32_t)args->depth;
    for (int64_t channel = 0; channel < args->channels; channel += LANES)
        convolve_group_lanes(strip, firsts, channel, min_of(LANES, args->channels - channel));
}

static ConvolveStrip fastest_for(const DepthwiseArgs *args) {
    const WindowAxis *x = &args->window[1];
    if (args->columns > 1) return convolve_groups;
    if (args->channels < LANES || x->dilation != 1 || x->stride > 2) return convolve_any;
    if (x->kernel == 3) return x->stride == 1 ? slide_3 : slide_3_by_2;
    if (x->kernel == 5) return x->stride == 1 ? slide_5 : slide_5_by_2;
    return x->kernel == 7 && x->stride == 1 ? slide_7 : convolve_any;
}

static void convolve_segment(const Depthwise *job, int64_t row, int64_t begin, int64_t end) {
    const DepthwiseArgs *args = job->args;
    const WindowAxis *y = &args->window[0], *x = &args->window[1];
    int64_t pixel = row * x->output + begin;
    Strip strip = {
        .args = args,
        .image = (const float *)at(job->run, args->input) + row / y->output * args->image_pitch,
        .weights = at(job->run, args->weights),
        .output = (float *)at(job->run, args->output) + pixel * args->output_stride,
        .down = taps_inside(y, row % y->output),
        .finish = finish_at(job->run, &args->epilogue, pixel, 0),
    };
    for (int64_t column = begin; column < end; column += PIXELS) {
        strip.origin = column * x->stride - x->before;
        strip.pixels = (int)min_of(PIXELS, end - column);
        job->convolve(&strip);
        finish_stored(&strip.finish, strip.output, strip.pixels, args->channels,
                      args->output_stride);
        strip.output += strip.pixels * args->output_stride;
        move_finish(&strip.finish, strip.pixels);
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
    Depthwise job = {args, run, ceil_div(x->output, SEGMENT), fastest_for(args)};
    int64_t vectors = min_of(x->output, SEGMENT) * ceil_div(args->channels, LANES);
    return run_ranges(run, args->images * y->output * job.segments,
                      0.25 * (double)(vectors * (y->kernel * x->kernel * args->depth + 4)),
                      convolve_range, &job);
}
