#include "kernels/attention.h"

#include "kernels/fault.h"

/* Below a third of a vector, queries are cheaper one at a time. */
enum { FEW_QUERIES = LANES / 3, TASKS_PER_THREAD = 4 };

/* The tasks of each group of heads: its panels of queries, and then its remaining queries. */
typedef struct {
    const AttentionArgs *args;
    const Run *run;
    int64_t wide_queries, panels;
    int64_t sharing, parts; /* a narrow task takes so many heads, and a group takes so many tasks */
    int64_t tasks_per_group;
} Schedule;

void mend_row(const Place *place, float total, float *output) {
    const AttentionArgs *args = place->args;
    bool is_zero = args->rule == SCORES_NAN_TO_ZERO || (args->rule == SCORES_HIDING && total == 0);
    for (int64_t i = 0; i < args->width; i++) output[i] = is_zero || !args->keys ? 0.0f : NAN;
    if (args->rule != SCORES_NAN_TO_ZERO) return;
    const float *value = shared_matrix(place, &args->value); /* 0 does not cancel a NaN in these */
    for (int64_t key = 0; key < args->keys; key++, value += args->value.row)
        for (int64_t i = 0; i < args->width; i++) output[i] += 0.0f * value[i * args->value.column];
}

static void attend(const void *context, int64_t task, int thread) {
    const Schedule *schedule = context;
    const AttentionArgs *args = schedule->args;
    int64_t head = task / schedule->tasks_per_group * args->group;
    int64_t index = task % schedule->tasks_per_group;
    Place place = {args,
                   schedule->run,
                   head / args->heads,
                   head % args->heads,
                   0,
                   scratch_of(schedule->run, args->scratch, thread)};
    if (index < args->group * schedule->panels) {
        /* Panels differ by one vector at most, since a narrow one would leave the core idle. */
        int64_t vectors = ceil_div(schedule->wide_queries, LANES), panel = index % schedule->panels;
        int64_t stop = vectors * (panel + 1) / schedule->panels * LANES;
        place.head += index / schedule->panels;
        place.query = vectors * panel / schedule->panels * LANES;
        attend_wide(&place, min_of(stop, schedule->wide_queries) - place.query);
    } else {
        index -= args->group * schedule->panels;
        int64_t first = index % schedule->parts * schedule->sharing;
        place.head += first;
        place.query = schedule->wide_queries + index / schedule->parts;
        attend_narrow(&place, min_of(schedule->sharing, args->group - first));
    }
}

static Status check_ends(const AttentionArgs *args, Run *run) {
    const int64_t *ends = at(run, args->reach.ends);
    for (int64_t batch = 0; ends && batch < args->batches; batch++) {
        int64_t end = ends[batch];
        if (end < 0 || end > args->keys)
            return report_fault(run, STATUS_LENGTH_OUT_OF_RANGE, end, args->keys);
    }
    return STATUS_OK;
}

Status epkit_attention(const AttentionArgs *args, Run *run) {
    Status status = check_ends(args, run);
    if (status != STATUS_OK || !args->heads) return status;
    int64_t groups = args->batches * args->heads / args->group, rest = args->queries % LANES;
    if (rest > FEW_QUERIES || args->key.column != 1 || args->value.column != 1) rest = 0;
    double terms = (double)(args->batches * args->heads * (args->queries + 4)) * (double)args->keys;
    int threads = threads_for(run, terms * (double)(args->depth + args->width + 20) * 0.16 / LANES);
    Schedule schedule = {.args = args, .run = run, .wide_queries = args->queries - rest};
    schedule.panels = ceil_div(schedule.wide_queries, QUERY_PANEL);
    /* Heads that share a task read their keys once, but every thread should have its part. */
    schedule.parts = ceil_div(args->group, SHARING_HEADS);
    while (!schedule.panels && schedule.parts < args->group &&
           groups * rest * schedule.parts % threads &&
           groups * rest * schedule.parts < TASKS_PER_THREAD * threads)
        schedule.parts++;
    schedule.sharing = ceil_div(args->group, schedule.parts);
    schedule.parts = ceil_div(args->group, schedule.sharing);
    schedule.tasks_per_group = args->group * schedule.panels + rest * schedule.parts;
    return run_tasks(run, threads, groups * schedule.tasks_per_group, attend, &schedule);
}
