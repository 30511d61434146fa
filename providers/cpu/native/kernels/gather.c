#include "abi/movement.h"
#include "kernels/fault.h"
#include "kernels/indices.h"
#include "kernels/patch.h"
#include "kernels/pick.h"

typedef struct {
    const GatherArgs *args;
    const char *table;
    const void *indices;
    char *output;
} Gather;

static void gather_rows(const void *context, int64_t begin, int64_t end, int thread) {
    const Gather job = *(const Gather *)context;
    const GatherArgs args = *job.args;
    int64_t outer = begin / args.count, i = begin % args.count;
    (void)thread;
    for (int64_t row = begin; row < end; row++) {
        int64_t index = read_index(job.indices, args.index_type, i);
        /* The indices were checked, but the caller's array is not ours to trust twice. */
        index = min_of(max_of(index < 0 ? index + args.size : index, 0), args.size - 1);
        copy_row(job.table + (outer * args.size + index) * args.row_bytes,
                 job.output + row * args.row_bytes, args.row_bytes);
        if (++i == args.count) i = 0, outer++;
    }
}

static void gather_elements(const void *context, int64_t begin, int64_t end, int thread) {
    const Gather *job = context;
    const GatherArgs args = *job->args;
    const ElementType type = (ElementType)args.index_type;
    (void)thread;
    for (int64_t outer = begin / args.count, i = begin % args.count; begin < end; outer++, i = 0) {
        Picking line = {.table = job->table + outer * args.size * args.row_bytes,
                        .indices = (const char *)job->indices + i * size_of_type(type),
                        .target = job->output + begin * args.row_bytes,
                        .count = min_of(args.count - i, end - begin),
                        .size = args.size,
                        .pitch = 1};
        pick_elements(&line, type, args.row_bytes);
        begin += line.count;
    }
}

/* The compiler vectorizes it. */
INLINE bool has_stray(ElementType type, const void *indices, int64_t count, int64_t size) {
    uint64_t strays = 0;
    for (int64_t i = 0; i < count; i++)
        strays |= (uint64_t)integer_at(type, indices, i) + (uint64_t)size >= 2 * (uint64_t)size;
    return strays;
}

Status epkit_gather(const GatherArgs *args, Run *run) {
    Gather job = {args, at(run, args->table), at(run, args->indices), at(run, args->output)};
    const bool is_wrong = args->index_type == TYPE_INT64
                              ? has_stray(TYPE_INT64, job.indices, args->count, args->size)
                              : has_stray(TYPE_INT32, job.indices, args->count, args->size);
    for (int64_t i = 0; is_wrong && i < args->count; i++) {
        int64_t index = read_index(job.indices, args->index_type, i);
        if (is_out_of_range(index, args->size))
            return report_fault(run, STATUS_INDEX_OUT_OF_RANGE, index, args->size);
    }
    if (can_pick(args->row_bytes))
        return run_ranges(run, args->outer * args->count, 0.5, gather_elements, &job);
    return run_ranges(run, args->outer * args->count, 2 + 0.04 * (double)args->row_bytes,
                      gather_rows, &job);
}
