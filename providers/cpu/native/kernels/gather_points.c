#include <string.h>

#include "kernels/fault.h"
#include "kernels/indices.h"

typedef struct {
    const GatherPointsArgs *args;
    const char *table;
    const void *indices;
    char *output;
} Gather;

INLINE void gather_fixed(const Gather *job, int64_t begin, int64_t end, int64_t row_bytes) {
    const GatherPointsArgs *args = job->args;
    int64_t inner = begin % args->inner, item = begin / args->inner % args->count;
    int64_t outer = begin / args->inner / args->count;
    for (int64_t point = begin; point < end; point++) {
        int64_t row = outer;
        for (int64_t axis = 0; axis < args->axes; axis++) {
            int64_t index = read_integer(job->indices, args->index_type, point * args->axes + axis);
            int64_t size = args->sizes[axis];
            /* The indices were checked, but the caller's array is not ours to trust twice. */
            row = row * size + min_of(max_of(index < 0 ? index + size : index, 0), size - 1);
        }
        memcpy(job->output + point * row_bytes,
               job->table + (row * args->inner + inner) * row_bytes, (size_t)row_bytes);
        if (++inner < args->inner) continue;
        inner = 0;
        if (++item == args->count) item = 0, outer++;
    }
}

static void gather_range(const void *context, int64_t begin, int64_t end, int thread) {
    const Gather job = *(const Gather *)context;
    (void)thread;
    if (job.args->row_bytes == 4) gather_fixed(&job, begin, end, 4);
    else gather_fixed(&job, begin, end, job.args->row_bytes);
}

Status epkit_gather_points(const GatherPointsArgs *args, Run *run) {
    Gather job = {args, at(run, args->table), at(run, args->indices), at(run, args->output)};
    int64_t points = args->outer * args->count * args->inner;
    for (int64_t axis = 0; axis < args->axes; axis++) {
        for (int64_t point = 0, size = args->sizes[axis]; point < points; point++) {
            int64_t index = read_integer(job.indices, args->index_type, point * args->axes + axis);
            if (index < -size || index >= size)
                return report_fault(run, STATUS_INDEX_OUT_OF_RANGE, index, size);
        }
    }
    return run_ranges(run, points, 2 + 0.04 * (double)args->row_bytes, gather_range, &job);
}
