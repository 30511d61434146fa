#include "abi/forest.h"

#include <string.h>

#include "kernels/forest_sweep.h"
#include "simd/vector.h"

/* A step waits for two loads in a row, so this many walks go on side by side. */
enum { WALKS = 8, NANOSECONDS_PER_WALK = 12, SWEPT_ROWS = SWEEP_VECTORS * LANES };

typedef enum { TEST_HIGH, TEST_RANGE, TEST_WIDE } Test;

typedef struct {
    const ForestArgs *args;
    const Run *run;
    const TreeBranch *branches;
    const void *lows;
    const double *wide_highs;
    const int32_t *roots, *first_votes;
    const TreeVote *votes;
    int64_t row_bytes;
} Forest;

INLINE uint32_t passes(const Forest *forest, bool has_lows, const float *row, int32_t place) {
    const TreeBranch *branch = &forest->branches[place];
    float x = row[branch->feature >> 1];
    uint32_t fits = (x <= branch->high) & (!has_lows || x >= ((const float *)forest->lows)[place]);
    return fits | ((x != x) & branch->feature);
}

INLINE uint32_t wide_passes(const Forest *forest, const double *row, int32_t place) {
    uint32_t feature = forest->branches[place].feature;
    const double x = row[feature >> 1], *lows = forest->lows;
    uint32_t fits = (x <= forest->wide_highs[place]) & (!lows || x >= lows[place]);
    return fits | ((x != x) & feature);
}

INLINE void descend(const Forest *forest, Test test, const void *const rows[WALKS],
                    int32_t places[WALKS]) {
    const int32_t first_leaf = (int32_t)forest->args->first_leaf;
    int32_t unfinished;
    do {
        unfinished = 0;
#pragma GCC unroll 8
        for (int w = 0; w < WALKS; w++) {
            uint32_t side = test == TEST_WIDE
                                ? wide_passes(forest, rows[w], places[w])
                                : passes(forest, test == TEST_RANGE, rows[w], places[w]);
            places[w] = forest->branches[places[w]].children[side];
            unfinished |= places[w] - first_leaf;
        }
    } while (unfinished < 0);
}

INLINE void vote(const Forest *forest, int32_t place, double *sums) {
    const int32_t *span = forest->first_votes + (place - forest->args->first_leaf);
    for (int32_t i = span[0]; i < span[1]; i++)
        sums[forest->votes[i].target] += forest->votes[i].weight;
}

/* All rows pass through one tree before the next, which keeps that tree in the first cache. */
static void sum_votes(const Forest *forest, const char *input, int64_t count, double *sums) {
    const ForestArgs *args = forest->args;
    int64_t tree = 0, row = 0;
    for (int64_t left = args->trees * count; left > 0; left -= WALKS) {
        const void *rows[WALKS];
        double *targets[WALKS];
        int32_t places[WALKS];
        for (int w = 0; w < WALKS; w++) {
            rows[w] = input + row * forest->row_bytes;
            targets[w] = sums + row * args->targets;
            places[w] = w < left ? forest->roots[tree] : (int32_t)args->first_leaf;
            if (++row == count) row = 0, tree++;
        }
        if (forest->wide_highs) descend(forest, TEST_WIDE, rows, places);
        else if (forest->lows) descend(forest, TEST_RANGE, rows, places);
        else descend(forest, TEST_HIGH, rows, places);
        for (int w = 0; w < min_of(WALKS, left); w++) vote(forest, places[w], targets[w]);
    }
}

static void score_range(const void *context, int64_t begin, int64_t end, int thread) {
    const Forest *forest = context;
    const ForestArgs *args = forest->args;
    const char *input = at(forest->run, args->input);
    const double *base_values = at(forest->run, args->base_values);
    double *sums = scratch_of(forest->run, args->sums, thread);
    for (int64_t first = begin; first < end; first += args->block_rows) {
        int64_t count = min_of(args->block_rows, end - first);
        float *output = (float *)at(forest->run, args->output) + first * args->targets;
        memset(sums, 0, (size_t)(count * args->targets) * sizeof *sums);
        sum_votes(forest, input + first * forest->row_bytes, count, sums);
        for (int64_t cell = 0; cell < count * args->targets; cell += args->targets)
            for (int64_t t = 0; t < args->targets; t++)
                output[cell + t] = (float)(sums[cell + t] / args->divisor + base_values[t]);
    }
}

static void score_blocks(const void *context, int64_t begin, int64_t end, int thread) {
    const Forest *forest = context;
    const ForestArgs *args = forest->args;
    for (int64_t first = begin * SWEPT_ROWS; first < end * SWEPT_ROWS; first += SWEPT_ROWS) {
        int64_t count = min_of(SWEPT_ROWS, args->rows - first);
        if (count >= args->sweep.least_rows) sweep_forest(args, forest->run, first, count, thread);
        else score_range(forest, first, first + count, thread);
    }
}

Status epkit_forest(const ForestArgs *args, Run *run) {
    Forest forest = {
        .args = args,
        .run = run,
        .branches = at(run, args->branches),
        .lows = is_present(args->lows) ? at(run, args->lows) : NULL,
        .wide_highs = is_present(args->wide_highs) ? at(run, args->wide_highs) : NULL,
        .roots = at(run, args->roots),
        .first_votes = at(run, args->first_votes),
        .votes = at(run, args->votes),
        .row_bytes = args->features * (is_present(args->wide_highs) ? 8 : 4),
    };
    double nanoseconds = (double)(args->trees * NANOSECONDS_PER_WALK + args->targets);
    const int64_t least = args->sweep.least_rows;
    if (least && args->rows >= least) /* a sweep takes as long as that many walks */
        return run_ranges(run, ceil_div(args->rows, SWEPT_ROWS), (double)least * nanoseconds,
                          score_blocks, &forest);
    return run_ranges(run, args->rows, nanoseconds, score_range, &forest);
}
