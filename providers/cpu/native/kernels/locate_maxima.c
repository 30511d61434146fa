/* MaxPool's indices. */
#include "abi/pooling.h"
#include "kernels/window.h"
#include "simd/vector.h"

typedef struct {
    const PoolArgs *args;
    const Run *run;
} Search;

/* For each of `count` channels, the number of the pixel that holds the window's maximum. */
INLINE Ints best_pixels(const WindowAxis window[3], const Taps taps[3], const float *image,
                        int64_t count) {
    Vector best = {0};
    Ints found = -1 + (Ints){0};
    for (int64_t i = taps[0].begin; i < taps[0].end; i++) {
        for (int64_t j = taps[1].begin; j < taps[1].end; j++) {
            int64_t z = taps[0].origin + i * window[0].dilation;
            int64_t y = taps[1].origin + j * window[1].dilation;
            const float *row = image + z * window[0].pitch + y * window[1].pitch;
            for (int64_t k = taps[2].begin; k < taps[2].end; k++) {
                int64_t x = taps[2].origin + k * window[2].dilation;
                int32_t pixel = (int32_t)((z * window[1].size + y) * window[2].size + x);
                Vector value = load_some(row + x * window[2].pitch, count);
                Ints wins = (found < 0) | (~(value <= best) & (best == best));
                best = choose(wins, value, best);
                found = (wins & pixel) | (~wins & found);
            }
        }
    }
    return found;
}

static void locate_range(const void *context, int64_t begin, int64_t end, int thread) {
    const Search *job = context;
    const PoolArgs args = *job->args;
    const WindowAxis *window = args.window;
    const int64_t outputs[3] = {window[0].output, window[1].output, window[2].output};
    const int64_t plane = window[0].size * window[1].size * window[2].size;
    Position pixel = position_of(begin, outputs);
    (void)thread;
    for (int64_t index = begin; index < end; index++, advance(&pixel, outputs)) {
        const float *image = (float *)at(job->run, args.input) + pixel.outer * args.image_pitch;
        int64_t *target = (int64_t *)at(job->run, args.output) + index * args.output_stride;
        Taps taps[3];
        for (int axis = 0; axis < 3; axis++)
            taps[axis] = taps_inside(&window[axis], pixel.along[axis]);
        for (int64_t channel = 0; channel < args.channels; channel += LANES) {
            int64_t count = min_of(LANES, args.channels - channel);
            int64_t start = (pixel.outer * args.channels + channel) * plane;
            Ints found = best_pixels(window, taps, image + channel, count);
            for (int lane = 0; lane < count; lane++)
                target[channel + lane] = start + lane * plane + found[lane];
        }
    }
}

Status epkit_locate_maxima(const PoolArgs *args, Run *run) {
    const WindowAxis *window = args->window;
    Search job = {args, run};
    int64_t pixels = args->images * window[0].output * window[1].output * window[2].output;
    int64_t taps = window[0].kernel * window[1].kernel * window[2].kernel;
    double nanoseconds = 10 + (double)((8 + taps) * ceil_div(args->channels, LANES));
    return run_ranges(run, pixels, nanoseconds, locate_range, &job);
}
