/* Sums are kept in doubles, so that a long one loses nothing on the way. */
#include "abi/rows.h"
#include "runtime/run.h"

enum { BAND = 256 };

typedef struct {
    const RunningSumArgs *args;
    const float *input;
    float *output;
    int64_t bands; /* of adjacent columns */
} Summing;

INLINE void sum_band(const RunningSumArgs *args, const float *restrict source,
                     float *restrict target, int64_t width) {
    const int64_t length = args->length, inner = args->inner;
    double sums[BAND];
    for (int64_t c = 0; c < width; c++) sums[c] = -0.0;
    for (int64_t i = 0; i < length; i++)
        for (int64_t c = 0; c < width; c++)
            target[i * inner + c] = (float)(sums[c] += source[i * inner + c]);
}

static void sum_range(const void *context, int64_t begin, int64_t end, int thread) {
    const Summing *job = context;
    const RunningSumArgs *args = job->args;
    (void)thread;
    for (int64_t index = begin; index < end; index++) {
        int64_t column = index % job->bands * BAND;
        int64_t start = index / job->bands * args->length * args->inner + column;
        if (args->inner == 1) sum_band(args, job->input + start, job->output + start, 1);
        else
            sum_band(args, job->input + start, job->output + start,
                     min_of(BAND, args->inner - column));
    }
}

Status epkit_running_sum(const RunningSumArgs *args, Run *run) {
    Summing job = {args, at(run, args->input), at(run, args->output), ceil_div(args->inner, BAND)};
    double nanoseconds = 4 + (double)args->length * (1 + 0.1 * (double)min_of(args->inner, BAND));
    return run_ranges(run, args->outer * job.bands, nanoseconds, sum_range, &job);
}
