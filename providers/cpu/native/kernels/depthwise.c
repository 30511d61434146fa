#include "abi/products.h"
#include "kernels/finish.h"
#include "kernels/window.h"
#include "simd/registers.h"

enum {
    PIXELS = 8,
    WIDEST_SLIDING = 7,
    /* A task goes down a column of the image, whose last few lines stay in the nearest cache. */
    LINE_FLOATS = 2048,
    MOST_CHANNELS = 128,
    MOST_ROWS = 32,
    TASKS_PER_THREAD = 4,
    FEW_PIXELS = 48, /* for each thread, below which products share out their columns instead */
};

/* Up to PIXELS adjacent outputs of one row, in some of the channels. */
typedef struct {
    const DepthwiseArgs *args;
    const float *image, *weights;
    float *output;
    Taps down;
    int64_t origin; /* the input column of the first output's first tap */
    int64_t first_channel, end_channel;
    int pixels;
    Finish finish;
} Strip;

typedef void (*ConvolveStrip)(const Strip *strip);

/* A task is one band of rows, in one segment of their pixels and one block of their channels. */
typedef struct {
    const DepthwiseArgs *args;
    const Run *run;
    int64_t bands, segments, blocks, segment_pixels;
    bool block_major;
    ConvolveStrip convolve;
} Depthwise;

INLINE void store_sums(const Strip *strip, Vector sums[PIXELS], int64_t channel, int64_t count) {
    const Finish *finish = &strip->finish;
    const int64_t stride = strip->args->output_stride, pixels = strip->pixels;
    const int64_t column = channel - strip->first_channel;
    float *output = strip->output + column;
    if (finish->scale || finish->residual) {
#pragma GCC unroll 8
        for (int p = 0; p < PIXELS; p++)
            if (p < pixels) sums[p] = finish_vector(finish, sums[p], p, column, count);
    } else {
        const Vector bias = finish->bias ? load_some(finish->bias + column, count) : splat(0.0f);
#pragma GCC unroll 8
        for (int p = 0; p < PIXELS; p++) sums[p] = clamp(sums[p] + bias, finish->low, finish->high);
    }
#pragma GCC unroll 8
    for (int p = 0; p < PIXELS; p++, output += stride) {
        if (p == pixels) break;
        KEEP_IN_REGISTER(output);
        store_some(output, sums[p], count);
    }
}

/* A strip's inputs. Distances are in bytes, and its corner may lie in the padding. */
typedef struct {
    uintptr_t corner, pitch, line_pitch, ahead;
    const float *weights;
    int64_t weights_pitch, lines;
    uint32_t present; /* bit q tells whether column q is inside the image */
} Slide;

/* Loads each input once, for all the outputs that it has a part in. */
INLINE void slide_line(Slide slide, uintptr_t input, const float *taps, int kernel, int stride,
                       Vector sums[PIXELS], bool fetches) {
    Vector weights[WIDEST_SLIDING];
#pragma GCC unroll 8
    for (int j = 0; j < kernel; j++) weights[j] = load(taps + j * slide.weights_pitch);
    KEEP_IN_REGISTER(slide.present);
#pragma GCC unroll 32
    for (int q = 0; q < (PIXELS - 1) * stride + kernel; q++, input += slide.pitch) {
        KEEP_IN_REGISTER(input);
        if (__builtin_expect(!(slide.present & 1u << q), 0)) continue;
        Vector x = load_once((const float *)input);
        if (fetches) __builtin_prefetch((const void *)(input + slide.ahead));
#pragma GCC unroll 8
        for (int p = 0; p < PIXELS; p++) {
            int j = q - p * stride;
            if (j >= 0 && j < kernel) sums[p] = multiply_add(x, weights[j], sums[p]);
        }
    }
}

INLINE void slide_lanes(const Strip *strip, Slide slide, int kernel, int stride, int64_t channel) {
    uintptr_t input = slide.corner + (uintptr_t)channel * sizeof(float);
    const float *taps = slide.weights + channel;
    Vector sums[PIXELS] = {{0}};
    for (int64_t left = slide.lines; left > 0; left--) {
        /* The lines that the next row adds are fetched beside the last ones. */
        if (left <= stride) slide_line(slide, input, taps, kernel, stride, sums, true);
        else slide_line(slide, input, taps, kernel, stride, sums, false);
        input += slide.line_pitch;
        taps += kernel * slide.weights_pitch;
    }
    store_sums(strip, sums, channel, LANES);
}

INLINE void slide(const Strip *strip, int kernel, int stride) {
    const WindowAxis *y = &strip->args->window[0], *x = &strip->args->window[1];
    const int64_t span = (PIXELS - 1) * stride + kernel,
                  padded = round_up(strip->args->channels, LANES);
    const int64_t begin = min_of(max_of(-strip->origin, 0), span);
    const int64_t end = max_of(min_of(x->size - strip->origin, span), begin);
    const int64_t corner = (strip->down.origin + strip->down.begin * y->dilation) * y->pitch +
                           strip->origin * x->pitch;
    const Slide slide = {
        .corner = (uintptr_t)strip->image + (uintptr_t)corner * sizeof(float),
        .pitch = (uintptr_t)x->pitch * sizeof(float),
        .line_pitch = (uintptr_t)(y->dilation * y->pitch) * sizeof(float),
        .ahead = (uintptr_t)(y->stride * y->pitch) * sizeof(float),
        .weights = strip->weights + strip->down.begin * kernel * padded,
        .weights_pitch = padded,
        .lines = strip->down.end - strip->down.begin,
        .present = (1u << end) - (1u << begin),
    };
    /* The last vector overlaps the one before. */
    for (int64_t next = strip->first_channel, stop = strip->end_channel; next < stop; next += LANES)
        slide_lanes(strip, slide, kernel, stride, min_of(next, stop - LANES));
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
    int64_t channel = strip->first_channel, channels = strip->end_channel;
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
    for (int64_t channel = strip->first_channel; channel < strip->end_channel; channel += LANES)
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

/* The strip has its image and its channels. */
static void convolve_segment(const Depthwise *job, Strip *strip, int64_t pixel, int64_t begin,
                             int64_t end) {
    const DepthwiseArgs *args = job->args;
    const WindowAxis *x = &args->window[1];
    float *const output =
        (float *)at(job->run, args->output) + pixel * args->output_stride + strip->first_channel;
    const Finish finish = finish_at(job->run, &args->epilogue, pixel, strip->first_channel);
    strip->output = output;
    strip->finish = finish;
    for (int64_t column = begin; column < end; column += PIXELS) {
        strip->origin = column * x->stride - x->before;
        strip->pixels = (int)min_of(PIXELS, end - column);
        job->convolve(strip);
        strip->output += strip->pixels * args->output_stride;
        move_finish(&strip->finish, strip->pixels);
    }
    finish_stored(&finish, output, end - begin, strip->end_channel - strip->first_channel,
                  args->output_stride);
}

/* The last block takes what is left beyond whole vectors. */
static int64_t first_channel(const Depthwise *job, int64_t block) {
    const int64_t channels = job->args->channels;
    return block == job->blocks ? channels : channels / LANES * block / job->blocks * LANES;
}

static void convolve_task(const void *context, int64_t task, int thread) {
    const Depthwise *job = context;
    const DepthwiseArgs *args = job->args;
    const WindowAxis *y = &args->window[0], *x = &args->window[1];
    const int64_t areas = job->bands * job->segments, rows = args->images * y->output;
    const int64_t block = job->block_major ? task / areas : task % job->blocks;
    const int64_t area = job->block_major ? task % areas : task / job->blocks;
    const int64_t band = area / job->segments, begin = area % job->segments * job->segment_pixels;
    Strip strip = {
        .args = args,
        .weights = at(job->run, args->weights),
        .first_channel = first_channel(job, block),
        .end_channel = first_channel(job, block + 1),
    };
    (void)thread;
    for (int64_t row = rows * band / job->bands; row < rows * (band + 1) / job->bands; row++) {
        strip.image =
            (const float *)at(job->run, args->input) + row / y->output * args->image_pitch;
        strip.down = taps_inside(y, row % y->output);
        convolve_segment(job, &strip, row * x->output + begin, begin,
                         min_of(begin + job->segment_pixels, x->output));
    }
}

/* Threads share the work as the products around it do, so that each reads what it has written. */
static void divide(Depthwise *job, int threads) {
    const DepthwiseArgs *args = job->args;
    const WindowAxis *x = &args->window[1];
    const int64_t rows = args->images * args->window[0].output;
    job->block_major = rows * x->output < threads * FEW_PIXELS;
    job->blocks = round_up(ceil_div(args->channels, MOST_CHANNELS), job->block_major ? threads : 1);
    job->blocks = min_of(job->blocks, max_of(1, args->channels / LANES));
    const int64_t strip_floats = ceil_div(args->channels, job->blocks) * x->stride * PIXELS;
    job->segment_pixels =
        PIXELS * even_part(ceil_div(x->output, PIXELS), max_of(1, LINE_FLOATS / strip_floats));
    job->segments = ceil_div(x->output, job->segment_pixels);
    const int64_t wanted =
        threads > 1 ? ceil_div(threads * TASKS_PER_THREAD, job->blocks * job->segments) : 1;
    job->bands = max_of(ceil_div(rows, MOST_ROWS), wanted);
    job->bands = min_of(round_up(job->bands, job->block_major ? 1 : threads), rows);
}

Status epkit_depthwise(const DepthwiseArgs *args, Run *run) {
    const WindowAxis *y = &args->window[0], *x = &args->window[1];
    const int64_t vectors = args->images * y->output * x->output * ceil_div(args->channels, LANES);
    if (!vectors) return STATUS_OK;
    const int threads =
        threads_for(run, 0.2 * (double)vectors * (double)(y->kernel * x->kernel * args->depth + 4));
    Depthwise job = {args, run, .convolve = fastest_for(args)};
    divide(&job, threads);
    return run_tasks(run, threads, job.bands * job.segments * job.blocks, convolve_task, &job);
}
