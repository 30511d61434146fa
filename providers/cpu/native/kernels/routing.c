#include "abi/routing.h"

#include "kernels/elements.h"
#include "kernels/row.h"

typedef struct {
    const RouteArgs *args;
    const Run *run;
} Routing;

/* From the best down, by insertion. */
static void choose_experts(const float *logits, int64_t experts, int64_t *chosen, int64_t choices) {
    for (int64_t expert = 0; expert < experts; expert++) {
        const int64_t rank = rank_at(TYPE_FLOAT32, logits, expert, 0);
        int64_t place = min_of(expert, choices);
        for (; place && rank >= rank_at(TYPE_FLOAT32, logits, chosen[place - 1], 0); place--)
            if (place < choices) chosen[place] = chosen[place - 1];
        if (place < choices) chosen[place] = expert;
    }
}

static float sum_of_exponentials(const float *row, int64_t width, float peak) {
    Vector sum = {0};
    for (int64_t i = 0; i < width; i += LANES)
        sum += exp_bounded(load_filled(row + i, min_of(LANES, width - i), -INFINITY) - peak);
    return sum_of_lanes(sum);
}

/* It leaves the chosen experts where their slots will be. */
static void route_range(const void *context, int64_t begin, int64_t end, int thread) {
    const Routing *job = context;
    const RouteArgs *args = job->args;
    (void)thread;
    for (int64_t token = begin; token < end; token++) {
        const float *logits = optional_floats(job->run, args->logits, token * args->experts);
        const float *given = optional_floats(job->run, args->given, token * args->experts);
        float *shares = (float *)at(job->run, args->shares) + token * args->choices, total = 0;
        int64_t *chosen = (int64_t *)at(job->run, args->slots) + token * args->choices;
        choose_experts(logits, args->experts, chosen, args->choices);
        const float peak = logits[chosen[0]],
                    sum = sum_of_exponentials(logits, args->experts, peak);
        for (int64_t i = 0; i < args->choices; i++)
            total += shares[i] = given ? given[chosen[i]] : expf(logits[chosen[i]] - peak) / sum;
        for (int64_t i = 0; i < args->choices && args->normalizes && total != 0; i++)
            shares[i] /= total;
    }
}

Status epkit_route(const RouteArgs *args, Run *run) {
    Routing job = {args, run};
    Status status =
        run_ranges(run, args->tokens, 50 + 3 * (double)args->experts, route_range, &job);
    if (status != STATUS_OK) return status;
    int64_t *slots = at(run, args->slots), *owners = at(run, args->owners);
    int64_t *starts = at(run, args->starts), count = args->tokens * args->choices;
    memset(starts, 0, (size_t)(args->experts + 1) * sizeof *starts);
    for (int64_t i = 0; i < count; i++) starts[slots[i]]++;
    for (int64_t expert = 0; expert < args->experts; expert++) starts[expert + 1] += starts[expert];
    for (int64_t i = count; i--;) { /* each expert's end falls back to its start */
        slots[i] = --starts[slots[i]];
        owners[slots[i]] = i / args->choices;
    }
    return STATUS_OK;
}

typedef struct {
    MixArgs args;
    const float *rows, *shares;
    const int64_t *slots;
    float *output;
} Mixing;

static void mix_range(const void *context, int64_t begin, int64_t end, int thread) {
    const Mixing job = *(const Mixing *)context;
    const int64_t width = job.args.width, choices = job.args.choices;
    (void)thread;
    for (int64_t token = begin; token < end; token++) {
        for (int64_t c = 0; c < width; c += LANES) {
            const int64_t count = min_of(LANES, width - c);
            Vector sum = {0};
            for (int64_t i = token * choices; i < (token + 1) * choices; i++)
                sum += load_some(job.rows + job.slots[i] * width + c, count) * job.shares[i];
            store_some(job.output + token * width + c, sum, count);
        }
    }
}

Status epkit_mix(const MixArgs *args, Run *run) {
    Mixing job = {*args, at(run, args->rows), at(run, args->shares), at(run, args->slots),
                  at(run, args->output)};
    return run_ranges(run, args->tokens, 5 + 0.1 * (double)(args->width * args->choices), mix_range,
                      &job);
}
