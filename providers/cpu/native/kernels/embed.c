#include "abi/tokens.h"
#include "kernels/fault.h"

typedef struct {
    const EmbedArgs *args;
    const Run *run;
} Embed;

static int64_t id_of(const Embed *job, const Lookup *lookup, int64_t index) {
    const int32_t *ids = at(job->run, lookup->ids);
    int64_t batch = index / job->args->tokens, token = index % job->args->tokens;
    return ids ? ids[batch * lookup->batch_stride + token] : token;
}

static void embed_range(const void *context, int64_t begin, int64_t end, int thread) {
    const Embed *job = context;
    const int64_t width = job->args->width;
    (void)thread;
    for (int64_t index = begin; index < end; index++) {
        float *restrict sum = (float *)at(job->run, job->args->output) + index * width;
        for (int64_t table = 0; table < job->args->count; table++) {
            const Lookup *lookup = &job->args->lookups[table];
            /* The ids were checked, but the caller's array is not ours to trust twice. */
            int64_t id = min_of(max_of(id_of(job, lookup, index), 0), lookup->rows - 1);
            const float *restrict row = (const float *)at(job->run, lookup->table) + id * width;
            for (int64_t i = 0; i < width; i++) sum[i] = table ? sum[i] + row[i] : row[i];
        }
    }
}

Status epkit_embed(const EmbedArgs *args, Run *run) {
    Embed job = {args, run};
    const int32_t *mask = at(run, args->mask);
    int32_t *lengths = at(run, args->lengths);
    for (const Lookup *lookup = args->lookups; lookup < args->lookups + args->count; lookup++) {
        for (int64_t index = 0; index < args->batches * args->tokens; index++) {
            int64_t id = id_of(&job, lookup, index);
            if (id < 0 || id >= lookup->rows)
                return report_fault(run, STATUS_INDEX_OUT_OF_RANGE, id, lookup->rows);
        }
    }
    for (int64_t batch = 0; batch < args->batches; batch++) {
        lengths[batch] = 0;
        for (int64_t token = 0; mask && token < args->tokens; token++)
            lengths[batch] += mask[batch * args->tokens + token] == 1;
    }
    return run_ranges(run, args->batches * args->tokens, 0.5 * (double)args->width, embed_range,
                      &job);
}
