#include "abi/attention.h"

#include "kernels/row.h"
#include "kernels/tile.h"

typedef struct {
    const AttentionArgs *args;
    const Run *run;
    int64_t parts; /* a task is one of this many parts of a head's queries */
} Attention;

typedef struct {
    int64_t batch, head;
} Head;

INLINE int64_t offset_of(const Matrices *matrices, Head head, int64_t row) {
    return head.batch * matrices->batch + head.head * matrices->head + row * matrices->row;
}

INLINE float *row_of(const Run *run, const Matrices *matrices, Head head, int64_t row) {
    return (float *)at(run, matrices->data) + offset_of(matrices, head, row);
}

static void pack_matrix(const Run *run, const Matrices *matrices, Head head, int64_t depth,
                        int64_t columns, float *packed) {
    Unpacked source = {
        row_of(run, matrices, head, 0), depth, columns, matrices->row, matrices->column, 1};
    for (int64_t column = 0; column < columns; column += PANEL_WIDTH)
        pack_panel(&source, column, packed);
}

static void fill_unkept(const Attention *job, Head head, int64_t query, float *scores) {
    const AttentionArgs *args = job->args;
    const uint8_t *keep = at(job->run, args->keep.data);
    keep += offset_of(&args->keep, head, query);
    float scale = (float)args->scale, fill = (float)args->fill;
    for (int64_t key = 0; key < args->keys; key++)
        scores[key] = keep[key * args->keep.column] ? scores[key] * scale : fill;
}

/* Scales and masks one row of scores, which is padded to whole vectors. */
static void adjust_scores(const Attention *job, Head head, int64_t query, float *scores) {
    const AttentionArgs *args = job->args;
    float scale = (float)args->scale;
    if (is_present(args->keep.data)) {
        fill_unkept(job, head, query, scores);
        scale = 1.0f;
    }
    if (!is_present(args->bias.data)) {
        row_affine(scores, scores, args->keys, 0.0f, scale, 0.0f);
        return;
    }
    const float *bias = row_of(job->run, &args->bias, head, query);
    for (int64_t key = 0; key < args->keys; key += LANES) {
        int64_t count = min_of(LANES, args->keys - key);
        Vector added = args->bias.column ? load_some(bias + key, count) : splat(*bias);
        store(scores + key, load_some(scores + key, count) * scale + added);
    }
}

/* Leaves the row unnormalized, and returns the factor that its result needs. */
static float exponentiate(const AttentionArgs *args, float *scores) {
    float sum = row_exponentials(scores, scores, args->keys, row_peak(scores, args->keys));
    if (isnan(sum) && args->nan_to_zero) {
        memset(scores, 0, (size_t)args->keys * sizeof(float));
        return 1.0f;
    }
    return args->keys ? 1.0f / sum : 1.0f;
}

static void attend(const void *context, int64_t task, int thread) {
    const Attention *job = context;
    const AttentionArgs *args = job->args;
    const Run *run = job->run;
    int64_t part = task % job->parts, tiles = ceil_div(args->queries, TILE_ROWS);
    Head head = {task / job->parts / args->heads, task / job->parts % args->heads};
    int64_t stride = round_up(args->keys, LANES);
    float *key = scratch_of(run, args->scratch, thread);
    float *value = key + packed_size(args->depth, args->keys);
    float *scores = value + packed_size(args->keys, args->width);
    pack_matrix(run, &args->key, head, args->depth, args->keys, key);
    pack_matrix(run, &args->value, head, args->keys, args->width, value);
    for (int64_t tile = tiles * part / job->parts; tile < tiles * (part + 1) / job->parts; tile++) {
        int64_t first = tile * TILE_ROWS;
        int height = (int)min_of(TILE_ROWS, args->queries - first);
        float factors[TILE_ROWS], *output = row_of(run, &args->output, head, first);
        multiply_rows(row_of(run, &args->query, head, first), args->query.row, height, key,
                      args->depth, args->keys, scores, stride);
        for (int r = 0; r < height; r++) adjust_scores(job, head, first + r, scores + r * stride);
        for (int r = 0; r < height; r++) factors[r] = exponentiate(args, scores + r * stride);
        multiply_rows(scores, stride, height, value, args->keys, args->width, output,
                      args->output.row);
        for (int r = 0; r < height; r++, output += args->output.row)
            row_affine(output, output, args->width, 0.0f, factors[r], 0.0f);
    }
}

Status epkit_attention(const AttentionArgs *args, Run *run) {
    int64_t heads = args->batches * args->heads;
    if (!heads || !args->queries) return STATUS_OK;
    double terms = (double)(heads * args->queries) * (double)args->keys;
    int threads = threads_for(run, terms * (double)(args->depth + args->width + 40) * 0.16 / LANES);
    /* Each part packs the head's keys and values again, so split only as far as balance needs. */
    Attention job = {args, run, 1};
    while (job.parts < ceil_div(args->queries, 4 * TILE_ROWS) && heads * job.parts % threads &&
           heads * job.parts < 8 * threads)
        job.parts++;
    return run_tasks(run, threads, heads * job.parts, attend, &job);
}
