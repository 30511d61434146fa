#include "kernels/attention_segments.h"
#include "kernels/fault.h"

/* The tasks of each group of heads: its panels of queries, and then the remaining queries'
 * segments. */
typedef struct {
    const AttentionArgs *args;
    const Run *run;
    int64_t wide_queries, panels;
    int64_t narrow_queries, segments;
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

/* At the group's first head, and its first narrow query. */
static Place place_of(const Schedule *schedule, int64_t group, int thread) {
    const AttentionArgs *args = schedule->args;
    int64_t head = group * args->group;
    return (Place){args,
                   schedule->run,
                   head / args->heads,
                   head % args->heads,
                   schedule->wide_queries,
                   scratch_of(schedule->run, args->scratch, thread)};
}

static void attend(const void *context, int64_t task, int thread) {
    const Schedule *schedule = context;
    const AttentionArgs *args = schedule->args;
    int64_t index = task % schedule->tasks_per_group;
    Place place = place_of(schedule, task / schedule->tasks_per_group, thread);
    if (index < args->group * schedule->panels) {
        /* Panels differ by one vector at most, since a narrow one would leave the core idle. */
        int64_t vectors = ceil_div(schedule->wide_queries, LANES), panel = index % schedule->panels;
        int64_t stop = vectors * (panel + 1) / schedule->panels * LANES;
        place.head += index / schedule->panels;
        place.query = vectors * panel / schedule->panels * LANES;
        attend_wide(&place, min_of(stop, schedule->wide_queries) - place.query);
    } else {
        attend_narrow(&place, schedule->narrow_queries, index - args->group * schedule->panels);
        if (schedule->segments == 1) merge_segments(&place, schedule->narrow_queries);
    }
}

static void merge_range(const void *context, int64_t begin, int64_t end, int thread) {
    const Schedule *schedule = context;
    for (int64_t group = begin; group < end; group++) {
        Place place = place_of(schedule, group, thread);
        merge_segments(&place, schedule->narrow_queries);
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
    schedule.narrow_queries = rest;
    schedule.segments = rest ? max_of(segments_for(args->keys), 1) : 0;
    schedule.tasks_per_group = args->group * schedule.panels + schedule.segments;
    status = run_tasks(run, threads, groups * schedule.tasks_per_group, attend, &schedule);
    if (status != STATUS_OK || schedule.segments < 2) return status;
    double rows = (double)(args->group * rest * schedule.segments);
    return run_ranges(run, groups, rows * (4.0 + (double)args->width / LANES), merge_range,
                      &schedule);
}
