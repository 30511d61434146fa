/* A walk waits for memory at every level. A sweep instead tests every branch of a tree for a block
 * of rows, with one row in each lane, which is less work as long as the tree is small. */
#include "kernels/forest_sweep.h"

#include "simd/vector.h"

enum { ROWS = SWEEP_VECTORS * LANES };

typedef struct {
    Ints leaves[SWEEP_VECTORS];
} Places;

INLINE float rounded_up(double x) {
    float nearest = (float)x;
    int32_t bits;
    memcpy(&bits, &nearest, sizeof bits);
    bits += (nearest < x) * (bits < 0 ? -1 : 1);
    memcpy(&nearest, &bits, sizeof bits);
    return nearest;
}

/* As [column][row], and whether any is NaN. Spare rows repeat the last. */
static bool collect_columns(const ForestArgs *args, const Run *run, int64_t first, int64_t count,
                            float *restrict columns) {
    const int32_t *features = at(run, args->sweep.columns);
    const int64_t width = args->sweep.column_count;
    for (int64_t row = 0; row < ROWS; row++) {
        const int64_t start = (first + min_of(row, count - 1)) * args->features;
        if (is_present(args->wide_highs)) {
            const double *source = (const double *)at(run, args->input) + start;
            for (int64_t c = 0; c < width; c++)
                columns[c * ROWS + row] = rounded_up(source[features[c]]);
        } else {
            const float *source = (const float *)at(run, args->input) + start;
            for (int64_t c = 0; c < width; c++) columns[c * ROWS + row] = source[features[c]];
        }
    }
    Ints is_missing = {0};
    for (int64_t i = 0; i < width * ROWS; i += LANES)
        is_missing |= load(columns + i) != load(columns + i);
    return any_lane(is_missing);
}

INLINE Ints fails(const SweptBranch *branch, bool has_lows, bool has_missing, Vector x) {
    Ints passes = x <= branch->high;
    if (has_lows) passes &= x >= branch->low;
    return has_missing && branch->missing_passes ? ~(passes | (x != x)) : ~passes;
}

/* Each row's place is the first leaf of the subtree that it has got to. */
INLINE Places sweep_branches(const SweptBranch *branch, int64_t count, bool has_lows,
                             bool has_missing, const float *columns) {
    Places places = {0};
    for (; count--; branch++) {
        const Ints own = (Ints){0} + branch->first_leaf, next = (Ints){0} + branch->next_leaf;
#pragma GCC unroll 8
        for (int v = 0; v < SWEEP_VECTORS; v++) {
            Vector x = load(columns + branch->column * ROWS + v * LANES);
            Ints moves = fails(branch, has_lows, has_missing, x) & (places.leaves[v] == own);
            places.leaves[v] = (Ints)choose(moves, (Vector)next, (Vector)places.leaves[v]);
        }
    }
    return places;
}

INLINE void add_weights(const Places *places, const float *weights, int32_t leaves,
                        double *restrict sums) {
    Vector chosen[SWEEP_VECTORS] = {0};
    for (int32_t first = 0; first < leaves; first += LANES) {
        Vector some = load(weights + first);
#pragma GCC unroll 8
        for (int v = 0; v < SWEEP_VECTORS; v++) {
            Ints leaf = places->leaves[v];
            chosen[v] = choose(leaf >= first, picked(some, leaf & (LANES - 1)), chosen[v]);
        }
    }
    float by_row[ROWS];
    memcpy(by_row, chosen, sizeof by_row);
    for (int row = 0; row < ROWS; row++) sums[row] += by_row[row];
}

INLINE void sweep_trees(const ForestArgs *args, const Run *run, bool has_lows, bool has_missing,
                        const float *columns, double *sums) {
    const SweptTree *trees = at(run, args->sweep.trees);
    const SweptBranch *branches = at(run, args->sweep.branches);
    const int32_t *targets = at(run, args->sweep.targets);
    const float *weights = at(run, args->sweep.weights);
    for (const SweptTree *tree = trees; tree < trees + args->trees; tree++) {
        Places places = sweep_branches(branches, tree->leaves - 1, has_lows, has_missing, columns);
        branches += tree->leaves - 1;
        for (int32_t i = 0; i < tree->targets; i++, weights += tree->leaves)
            add_weights(&places, weights, tree->leaves, sums + (int64_t)*targets++ * ROWS);
    }
}

void sweep_forest(const ForestArgs *args, const Run *run, int64_t first, int64_t count,
                  int thread) {
    double *sums = scratch_of(run, args->sweep.work, thread);
    float *columns = (float *)(sums + args->targets * ROWS);
    memset(sums, 0, (size_t)(args->targets * ROWS) * sizeof *sums);
    bool has_missing = collect_columns(args, run, first, count, columns);
    if (is_present(args->lows)) sweep_trees(args, run, true, true, columns, sums);
    else if (has_missing) sweep_trees(args, run, false, true, columns, sums);
    else sweep_trees(args, run, false, false, columns, sums);
    const double *base_values = at(run, args->base_values);
    float *output = (float *)at(run, args->output) + first * args->targets;
    for (int64_t t = 0; t < args->targets; t++)
        for (int64_t row = 0; row < count; row++)
            output[row * args->targets + t] =
                (float)(sums[t * ROWS + row] / args->divisor + base_values[t]);
}
