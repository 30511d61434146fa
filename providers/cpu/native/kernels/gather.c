#include <string.h>

#include "abi/movement.h"
#include "runtime/run.h"

typedef struct {
    const GatherArgs *args;
    const char *table;
    const void *indices;
    char *output;
} Gather;

INLINE int64_t index_at(const Gather *job, int64_t i) {
    return job->args->index_type == TYPE_INT64 ? ((const int64_t *)job->indices)[i]
                                               : ((const int32_t *)job->indices)[i];
}

INLINE void gather_rows(const Gather *job, int64_t begin, int64_t end, int64_t row_bytes) {
    int64_t size = job->args->size, count = job->args->count;
    int64_t outer = begin / count, i = begin % count;
    for (int64_t row = begin; row < end; row++) {
        int64_t index = index_at(job, i);
        /* The indices were checked, but the caller's array is not ours to trust twice. */
        index = min_of(max_of(index < 0 ? index + size : index, 0), size - 1);
        memcpy(job->output + row * row_bytes, job->table + (outer * size + index) * row_bytes,
               (size_t)row_bytes);
        if (++i == count) i = 0, outer++;
    }
}

static void gather_range(const void *context, int64_t begin, int64_t end, int thread) {
    const Gather *job = context;
    (void)thread;
    if (job->args->row_bytes == 4) gather_rows(job, begin, end, 4);
    else gather_rows(job, begin, end, job->args->row_bytes);
}

Status epkit_gather(const GatherArgs *args, Run *run) {
    Gather job = {args, at(run, args->table), at(run, args->indices), at(run, args->output)};
    for (int64_t i = 0; i < args->count; i++) {
        int64_t index = index_at(&job, i);
        if (index < -args->size || index >= args->size) {
            run->fault[0] = index;
            run->fault[1] = args->size;
            return STATUS_INDEX_OUT_OF_RANGE;
        }
    }
    return run_ranges(run, args->outer * args->count, 2 + 0.04 * (double)args->row_bytes,
                      gather_range, &job);
}
