#include "abi/movement.h"
#include "runtime/run.h"
#include "simd/loops.h"

typedef struct {
    const CopyArgs *args;
    const float *source;
    float *target;
} Adding;

/* With constant strides, the compiler vectorizes it. */
INLINE void add_rows(const float *source, float *target, CopyAxis down, CopyAxis across) {
    for (int64_t i = 0; i < down.count; i++, source += down.source, target += down.target) {
        INDEPENDENT
        for (int64_t j = 0; j < across.count; j++)
            target[j * across.target] += source[j * across.source];
    }
}

static void add_from_axis(const CopyArgs *args, int64_t axis, const float *source, float *target) {
    if (axis < args->outer_rank) {
        const CopyAxis along = args->outer[axis];
        for (int64_t i = 0; i < along.count; i++)
            add_from_axis(args, axis + 1, source + i * along.source, target + i * along.target);
    } else if (args->across.source == 1 && args->across.target == 1) {
        add_rows(source, target, args->down, (CopyAxis){args->across.count, 1, 1});
    } else {
        add_rows(source, target, args->down, args->across);
    }
}

static void add_range(const void *context, int64_t begin, int64_t end, int thread) {
    const Adding *job = context;
    const CopyAxis first = job->args->outer[0];
    (void)thread;
    for (int64_t i = begin; i < end; i++)
        add_from_axis(job->args, 1, job->source + i * first.source, job->target + i * first.target);
}

Status epkit_overlap_add(const CopyArgs *args, Run *run) {
    Adding job = {args, at(run, args->source), at(run, args->target)};
    double elements = (double)(args->down.count * args->across.count);
    for (int64_t axis = 1; axis < args->outer_rank; axis++)
        elements *= (double)args->outer[axis].count;
    return run_ranges(run, args->outer[0].count, 10 + 0.2 * elements, add_range, &job);
}
