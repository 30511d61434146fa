#include "abi/rows.h"
#include "kernels/row.h"

typedef struct {
    const NormalizeArgs *args;
    const float *input, *scale, *bias;
    float *output;
} Normalize;

INLINE void normalize_lanes(const Normalize *job, int64_t start, int64_t column, int64_t count,
                            float mean, float factor) {
    Vector x = (load_some(job->input + start + column, count) - mean) * factor;
    if (job->scale) x *= load_some(job->scale + column, count);
    if (job->bias) x += load_some(job->bias + column, count);
    store_some(job->output + start + column, x, count);
}

static void normalize_range(const void *context, int64_t begin, int64_t end, int thread) {
    const Normalize job = *(const Normalize *)context;
    int64_t width = job.args->width;
    (void)thread;
    for (int64_t start = begin * width; start < end * width; start += width) {
        const float *row = job.input + start;
        float mean = job.args->centre ? row_sum(row, width, 0.0f, false) / (float)width : 0.0f;
        float variance = row_sum(row, width, mean, true) / (float)width;
        float factor = 1.0f / sqrtf(variance + (float)job.args->epsilon);
        int64_t column = 0;
        for (; column + LANES <= width; column += LANES)
            normalize_lanes(&job, start, column, LANES, mean, factor);
        if (column < width) normalize_lanes(&job, start, column, width - column, mean, factor);
    }
}

Status epkit_normalize(const NormalizeArgs *args, Run *run) {
    Normalize job = {args, at(run, args->input), at(run, args->scale), at(run, args->bias),
                     at(run, args->output)};
    return run_ranges(run, args->rows, 25 + 2.0 * (double)args->width / LANES, normalize_range,
                      &job);
}
