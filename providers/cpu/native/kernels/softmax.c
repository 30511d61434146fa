#include "abi/rows.h"
#include "kernels/row.h"

typedef struct {
    const SoftmaxArgs *args;
    const float *input;
    float *output;
} Softmax;

/* The logarithm of the sum of e^(x - peak). The peak's own 1 is kept apart, or it would swallow
 * the small terms that are all there is to the result. */
static float log_of_sum(const float *row, int64_t width, float peak) {
    double rest = -1;
    for (int64_t start = 0; start < width; start += SUM_BLOCK) {
        Vector small = splat(0.0f), ones = small;
        for (int64_t i = start; i < min_of(width, start + SUM_BLOCK); i += LANES) {
            Vector x = load_filled(row + i, min_of(LANES, width - i), -INFINITY) - peak;
            ones += choose(x == 0.0f, splat(1.0f), splat(0.0f));
            small += choose(x == 0.0f, splat(0.0f), exp_bounded(x));
        }
        rest = rest + sum_of_lanes(ones) + sum_of_lanes(small);
    }
    return log1pf((float)rest);
}

static void softmax_range(const void *context, int64_t begin, int64_t end, int thread) {
    const Softmax *job = context;
    int64_t width = job->args->width;
    (void)thread;
    for (int64_t index = begin; index < end; index++) {
        const float *row = job->input + index * width;
        float *target = job->output + index * width;
        float peak = row_peak(row, width);
        if (job->args->logarithm) {
            row_affine(row, target, width, peak, 1.0f, -log_of_sum(row, width, peak));
        } else {
            float sum = row_exponentials(row, target, width, peak);
            row_affine(target, target, width, 0.0f, 1.0f / sum, 0.0f);
        }
    }
}

Status epkit_softmax(const SoftmaxArgs *args, Run *run) {
    Softmax job = {args, at(run, args->input), at(run, args->output)};
    return run_ranges(run, args->rows, 20 + 4.0 * (double)args->width / LANES, softmax_range, &job);
}
