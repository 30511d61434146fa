#include <stdatomic.h>
#include <string.h>

#include "kernels/fault.h"
#include "kernels/indices.h"

typedef struct {
    const PointsArgs *args;
    const char *table;
    const void *indices;
    char *output;
    atomic_bool *has_strayed;
} Gather;

INLINE bool is_out_of_range(int64_t index, int64_t size) { return index < -size || index >= size; }

INLINE void gather_fixed(Gather job, int64_t begin, int64_t end, int64_t row_bytes, int64_t axes) {
    const PointsArgs args = local_points(job.args);
    int64_t inner = begin % args.inner, item = begin / args.inner % args.count;
    int64_t outer = begin / args.inner / args.count;
    for (int64_t point = begin; point < end; point++) {
        int64_t row = outer;
        for (int64_t axis = 0; axis < axes; axis++) {
            int64_t index = read_integer(job.indices, args.index_type, point * axes + axis);
            int64_t size = args.sizes[axis];
            if (is_out_of_range(index, size)) {
                atomic_store(job.has_strayed, true);
                return;
            }
            row = row * size + (index < 0 ? index + size : index);
        }
        memcpy(job.output + point * row_bytes, job.table + (row * args.inner + inner) * row_bytes,
               (size_t)row_bytes);
        if (++inner < args.inner) continue;
        inner = 0;
        if (++item == args.count) item = 0, outer++;
    }
}

static void gather_range(const void *context, int64_t begin, int64_t end, int thread) {
    const Gather *job = context;
    const PointsArgs *args = job->args;
    (void)thread;
    if (args->row_bytes == 4 && args->axes == 1) gather_fixed(*job, begin, end, 4, 1);
    else if (args->row_bytes == 4) gather_fixed(*job, begin, end, 4, args->axes);
    else gather_fixed(*job, begin, end, args->row_bytes, args->axes);
}

/* The first, whichever thread met one. The caller may have changed its array since. */
static Status report_stray(const Gather *job, Run *run, int64_t points) {
    const PointsArgs *args = job->args;
    int64_t index = 0, size = 0;
    for (int64_t i = 0; i < points * args->axes; i++) {
        index = read_integer(job->indices, args->index_type, i);
        size = args->sizes[i % args->axes];
        if (is_out_of_range(index, size)) break;
    }
    return report_fault(run, STATUS_INDEX_OUT_OF_RANGE, index, size);
}

Status epkit_gather_points(const PointsArgs *args, Run *run) {
    atomic_bool has_strayed = false;
    Gather job = {args, at(run, args->table), at(run, args->indices), at(run, args->points),
                  &has_strayed};
    int64_t points = args->outer * args->count * args->inner;
    Status status = run_ranges(run, points, 1 + 0.04 * (double)args->row_bytes, gather_range, &job);
    return has_strayed ? report_stray(&job, run, points) : status;
}
