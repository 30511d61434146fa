#include <string.h>

#include "kernels/fault.h"
#include "kernels/rotation.h"

enum { KEYS, VALUES };

typedef struct {
    const ExtendCacheArgs *args;
    const Run *run;
    const int64_t *ends;
} Extension;

/* How many rows of the past cache are in use. A batch item shorter than its tokens is padded. */
static int64_t kept_rows(const Extension *job, int64_t batch) {
    return max_of(job->ends[batch] - job->args->tokens, 0);
}

static int64_t position_of(const Extension *job, int64_t batch, int64_t token) {
    const ExtendCacheArgs *args = job->args;
    const int64_t *given = at(job->run, args->positions);
    int64_t position = kept_rows(job, batch) + token;
    bool is_first_prompt = args->tokens == args->total;
    if (!given) return is_first_prompt || position < job->ends[batch] ? position : 0;
    return is_first_prompt ? (int64_t)((uint64_t)given[0] + (uint64_t)position)
                           : given[batch * args->tokens + token];
}

static bool is_in_place(const Extension *job, int which) {
    const ExtendCacheArgs *args = job->args;
    return args->past_rows == args->present_rows &&
           at(job->run, args->past[which].data) == at(job->run, args->present[which].data);
}

static void copy_past(const Extension *job, int which, int64_t batch, int64_t head) {
    const ExtendCacheArgs *args = job->args;
    int64_t kept = kept_rows(job, batch), used = kept + args->tokens;
    size_t row_bytes = (size_t)args->size * sizeof(float);
    float *present = token_of(job->run, &args->present[which], batch, head, 0);
    if (kept)
        memcpy(present, token_of(job->run, &args->past[which], batch, head, 0),
               (size_t)kept * row_bytes);
    memset(present + used * args->size, 0, (size_t)(args->present_rows - used) * row_bytes);
}

/* A task is the keys or the values of one head. The values' task also turns the group's queries. */
static void extend(const void *context, int64_t task, int thread) {
    const Extension *job = context;
    const ExtendCacheArgs *args = job->args;
    const Run *run = job->run;
    const Rotation none = {0};
    int which = task % 2;
    int64_t batch = task / 2 / args->kv_heads, head = task / 2 % args->kv_heads;
    int64_t turned_heads = which == VALUES && is_present(args->rotated.data) ? args->group : 0;
    (void)thread;
    if (!is_in_place(job, which)) copy_past(job, which, batch, head);
    for (int64_t token = 0; token < args->tokens; token++) {
        int64_t position = position_of(job, batch, token), row = kept_rows(job, batch) + token;
        rotate_head(run, which == KEYS ? &args->rotation : &none, position,
                    token_of(run, &args->fresh[which], batch, head, token),
                    token_of(run, &args->present[which], batch, head, row), args->size);
        for (int64_t own = head * args->group; own < head * args->group + turned_heads; own++)
            rotate_head(run, &args->rotation, position,
                        token_of(run, &args->query, batch, own, token),
                        token_of(run, &args->rotated, batch, own, token), args->size);
    }
}

Status epkit_extend_cache(const ExtendCacheArgs *args, Run *run) {
    const int32_t *last_positions = at(run, args->last_positions);
    int64_t *ends = at(run, args->ends),
            longest = min_of(args->total, args->past_rows + args->tokens);
    Extension job = {args, run, ends};
    for (int64_t batch = 0; batch < args->batches; batch++) {
        ends[batch] = (int64_t)last_positions[batch] + 1;
        if (ends[batch] < 0 || ends[batch] > longest)
            return report_fault(run, STATUS_LENGTH_OUT_OF_RANGE, ends[batch], longest);
        for (int64_t token = 0; is_present(args->rotated.data) && token < args->tokens; token++) {
            int64_t position = position_of(&job, batch, token);
            if (position < 0 || position >= args->rotation.rows)
                return report_fault(run, STATUS_INDEX_OUT_OF_RANGE, position, args->rotation.rows);
        }
    }
    int64_t tasks = 2 * args->batches * args->kv_heads;
    bool copies = !is_in_place(&job, KEYS) || !is_in_place(&job, VALUES);
    int64_t rows = (copies ? args->present_rows : args->tokens) + args->tokens * args->group;
    double floats = (double)rows * (double)args->size;
    return run_tasks(run, threads_for(run, 0.2 * floats * (double)tasks), tasks, extend, &job);
}

typedef struct {
    const char *past;
    char *present;
} Carriage;

static void carry(const void *context, int64_t begin, int64_t end, int thread) {
    const Carriage *job = context;
    (void)thread;
    memcpy(job->present + begin, job->past + begin, (size_t)(end - begin));
}

Status epkit_carry_cache(const CarryCacheArgs *args, Run *run) {
    Carriage job = {at(run, args->past), at(run, args->present)};
    return job.past == job.present ? STATUS_OK : run_ranges(run, args->bytes, 0.05, carry, &job);
}
