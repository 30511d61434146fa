#include <string.h>

#include "kernels/fault.h"
#include "kernels/rotation.h"

/* The compiler vectorizes this for each `step`. */
INLINE void turn(const float *restrict a, const float *restrict b, const float *restrict cos,
                 const float *restrict sin, float *restrict new_a, float *restrict new_b,
                 int64_t pairs, int step) {
    for (int64_t i = 0; i < pairs; i++) {
        new_a[i * step] = a[i * step] * cos[i] - b[i * step] * sin[i];
        new_b[i * step] = a[i * step] * sin[i] + b[i * step] * cos[i];
    }
}

void rotate_head(const Run *run, const Rotation *rotation, int64_t position, const float *source,
                 float *target, int64_t size) {
    int64_t pairs = rotation->pairs;
    /* Positions were checked, but the caller's array is not ours to trust twice. */
    int64_t start = max_of(min_of(position, rotation->rows - 1), 0) * pairs;
    const float *cos = optional_floats(run, rotation->cos, start);
    const float *sin = optional_floats(run, rotation->sin, start);
    if (rotation->interleaved) turn(source, source + 1, cos, sin, target, target + 1, pairs, 2);
    else turn(source, source + pairs, cos, sin, target, target + pairs, pairs, 1);
    if (size > 2 * pairs)
        memcpy(target + 2 * pairs, source + 2 * pairs, (size_t)(size - 2 * pairs) * sizeof(float));
}

typedef struct {
    const RotateArgs *args;
    const Run *run;
} Rotate;

static int64_t position_of(const Rotate *job, int64_t batch, int64_t token) {
    const RotateArgs *args = job->args;
    const int64_t *given = at(job->run, args->positions.data);
    uint64_t base = given ? given[batch * args->positions.batch + token * args->positions.row] : 0;
    return (int64_t)(base + (uint64_t)(batch * args->batch_step + token * args->token_step));
}

static void rotate_range(const void *context, int64_t begin, int64_t end, int thread) {
    const Rotate *job = context;
    const RotateArgs *args = job->args;
    (void)thread;
    for (int64_t index = begin; index < end; index++) {
        int64_t batch = index / args->tokens, token = index % args->tokens;
        for (int64_t head = 0; head < args->heads; head++)
            rotate_head(job->run, &args->rotation, position_of(job, batch, token),
                        token_of(job->run, &args->input, batch, head, token),
                        token_of(job->run, &args->output, batch, head, token), args->size);
    }
}

Status epkit_rotate(const RotateArgs *args, Run *run) {
    Rotate job = {args, run};
    for (int64_t batch = 0; batch < args->batches; batch++) {
        for (int64_t token = 0; token < args->tokens; token++) {
            int64_t position = position_of(&job, batch, token);
            if (position < 0 || position >= args->rotation.rows)
                return report_fault(run, STATUS_INDEX_OUT_OF_RANGE, position, args->rotation.rows);
        }
    }
    return run_ranges(run, args->batches * args->tokens, 0.2 * (double)(args->heads * args->size),
                      rotate_range, &job);
}
