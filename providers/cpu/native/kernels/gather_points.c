#include <stdatomic.h>

#include "kernels/fault.h"
#include "kernels/indices.h"
#include "kernels/patch.h"
#include "kernels/pick.h"

enum { SHORTEST_LINE = 8 };

typedef struct {
    const PointsArgs *args;
    const char *table;
    const void *indices;
    char *output;
    atomic_bool *has_strayed;
} Gather;

INLINE void gather_fixed(Gather job, int64_t begin, int64_t end, int64_t row_bytes, int64_t axes) {
    const PointsArgs args = local_points(job.args);
    int64_t inner = begin % args.inner, item = begin / args.inner % args.count;
    int64_t outer = begin / args.inner / args.count;
    for (int64_t point = begin; point < end; point++) {
        int64_t row = outer;
        for (int64_t axis = 0; axis < axes; axis++) {
            int64_t index = read_index(job.indices, args.index_type, point * axes + axis);
            int64_t size = args.sizes[axis];
            if (is_out_of_range(index, size)) {
                atomic_store(job.has_strayed, true);
                return;
            }
            row = row * size + (index < 0 ? index + size : index);
        }
        copy_row(job.table + (row * args.inner + inner) * row_bytes, job.output + point * row_bytes,
                 row_bytes);
        if (++inner < args.inner) continue;
        inner = 0;
        if (++item == args.count) item = 0, outer++;
    }
}

/* A line runs along the indexed axis if that is the last, and else along the inner one. */
static void gather_lines(Gather job, int64_t begin, int64_t end) {
    const PointsArgs args = local_points(job.args);
    const ElementType type = (ElementType)args.index_type;
    const int64_t step = args.inner > 1, length = step ? args.inner : args.count;
    for (int64_t line = begin / length, i = begin % length; begin < end; line++, i = 0) {
        const int64_t start = (step ? line / args.count : line) * args.sizes[0] * args.inner;
        Picking on = {.table = job.table + (start + i * step) * args.row_bytes,
                      .indices = (const char *)job.indices + begin * size_of_type(type),
                      .target = job.output + begin * args.row_bytes,
                      .count = min_of(length - i, end - begin),
                      .size = args.sizes[0],
                      .pitch = args.inner,
                      .step = step};
        if (!pick_elements(&on, type, args.row_bytes)) atomic_store(job.has_strayed, true);
        begin += on.count;
    }
}

static void gather_range(const void *context, int64_t begin, int64_t end, int thread) {
    const Gather *job = context;
    const PointsArgs *args = job->args;
    (void)thread;
    const int64_t length = args->inner > 1 ? args->inner : args->count;
    if (can_pick(args->row_bytes) && args->axes == 1 && length >= SHORTEST_LINE)
        gather_lines(*job, begin, end);
    else if (args->row_bytes == 4 && args->axes == 1) gather_fixed(*job, begin, end, 4, 1);
    else if (args->row_bytes == 4) gather_fixed(*job, begin, end, 4, args->axes);
    else gather_fixed(*job, begin, end, args->row_bytes, args->axes);
}

/* The first, whichever thread met one. The caller may have changed its array since. */
static Status report_stray(const Gather *job, Run *run, int64_t points) {
    const PointsArgs *args = job->args;
    int64_t index = 0, size = 0;
    for (int64_t i = 0; i < points * args->axes; i++) {
        index = read_index(job->indices, args->index_type, i);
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
