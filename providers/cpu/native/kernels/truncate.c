#include <math.h>

#include "abi/decoding.h"
#include "runtime/run.h"

enum { BLOCK = 1024 };

typedef struct {
    const float *input;
    void *output;
    int64_t type, count;
} Truncation;

static void truncate_range(const void *context, int64_t begin, int64_t end, int thread) {
    const Truncation job = *(const Truncation *)context;
    (void)thread;
    for (int64_t i = begin * BLOCK; i < min_of(end * BLOCK, job.count); i++) {
        float x = job.input[i];
        if (job.type == TYPE_INT32)
            ((int32_t *)job.output)[i] = fabsf(x) < 0x1p31f ? (int32_t)x : INT32_MIN;
        else ((int64_t *)job.output)[i] = fabsf(x) < 0x1p63f ? (int64_t)x : INT64_MIN;
    }
}

Status epkit_truncate(const TruncateArgs *args, Run *run) {
    Truncation job = {at(run, args->input), at(run, args->output), args->type, args->count};
    return run_ranges(run, ceil_div(args->count, BLOCK), 500, truncate_range, &job);
}
