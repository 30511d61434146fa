#include "abi/rows.h"
#include "kernels/row.h"

typedef struct {
    const FindExtremeArgs *args;
    const float *input;
    int64_t *output;
    int64_t vectors; /* across the inner axis */
} Search;

INLINE bool is_found(float x, float best) { return x == best || x != x; }

static int64_t find_in_row(const float *row, int64_t length, float sign) {
    Vector largest = splat(-INFINITY);
    for (int64_t i = 0; i < length; i += LANES) {
        Vector x = load_filled(row + i, min_of(LANES, length - i), -sign * INFINITY);
        largest = larger(largest, x * sign);
    }
    float best = sign * largest_lane(largest);
    int64_t i = 0;
    for (; i + LANES < length; i += LANES) {
        Vector x = load(row + i);
        if (any_lane((x == best) | (x != x))) break;
    }
    while (i < length - 1 && !is_found(row[i], best)) i++;
    return i;
}

static void find_in_rows(const void *context, int64_t begin, int64_t end, int thread) {
    const Search *search = context;
    int64_t length = search->args->length;
    (void)thread;
    for (int64_t row = begin; row < end; row++)
        search->output[row] =
            find_in_row(search->input + row * length, length, (float)search->args->sign);
}

static void find_in_lanes(const FindExtremeArgs *args, const float *source, int64_t count,
                          int64_t *target) {
    Vector best = splat(-INFINITY), position = splat(0.0f);
    for (int64_t i = 0; i < args->length; i++) {
        Vector x = load_some(source + i * args->inner, count) * (float)args->sign;
        Ints wins = (x > best) | ((x != x) & (best == best));
        best = choose(wins, x, best);
        position = choose(wins, splat((float)i), position);
    }
    for (int64_t lane = 0; lane < count; lane++) target[lane] = (int64_t)position[lane];
}

static void find_in_columns(const void *context, int64_t begin, int64_t end, int thread) {
    const Search *search = context;
    const FindExtremeArgs *args = search->args;
    (void)thread;
    for (int64_t index = begin; index < end; index++) {
        int64_t outer = index / search->vectors, column = index % search->vectors * LANES;
        find_in_lanes(args, search->input + outer * args->length * args->inner + column,
                      min_of(LANES, args->inner - column),
                      search->output + outer * args->inner + column);
    }
}

Status epkit_find_extreme(const FindExtremeArgs *args, Run *run) {
    Search search = {args, at(run, args->input), at(run, args->output),
                     ceil_div(args->inner, LANES)};
    bool by_rows = args->inner == 1;
    double nanoseconds = 8 + (by_rows ? 0.15 : 1.5) * (double)args->length;
    return run_ranges(run, args->outer * search.vectors, nanoseconds,
                      by_rows ? find_in_rows : find_in_columns, &search);
}
