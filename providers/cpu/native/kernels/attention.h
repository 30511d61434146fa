/* What the two ways of attending share. Many queries go across the lanes of a vector; a few take
 * their turns, with a head's elements across the lanes. */
#pragma once
#include "abi/attention.h"
#include "simd/functions.h"

enum {
#if LANES == 16 || defined(__aarch64__)
    QUERY_VECTORS = 4,
#else
    QUERY_VECTORS = 2,
#endif
    QUERY_PANEL = QUERY_VECTORS * LANES,
};

#define BURYING_SCORE -10000.0f

/* One task's place. */
typedef struct {
    const AttentionArgs *args;
    const Run *run;
    int64_t batch, head, query;
    float *scratch;
} Place;

/* Up to QUERY_PANEL queries of one head. */
void attend_wide(const Place *place, int64_t queries);

/* For the query and the head that lie so many past the place's own. */
INLINE int64_t offset_of(const Place *place, const Matrices *matrices, int64_t head,
                         int64_t query) {
    return place->batch * matrices->batch + (place->head + head) * matrices->head +
           (place->query + query) * matrices->row;
}

INLINE float *row_of(const Place *place, const Matrices *matrices, int64_t head, int64_t query) {
    return (float *)at(place->run, matrices->data) + offset_of(place, matrices, head, query);
}

/* The keys or the values of the place's head. */
INLINE const float *shared_matrix(const Place *place, const Matrices *matrices) {
    return (const float *)at(place->run, matrices->data) + place->batch * matrices->batch +
           place->head / place->args->group * matrices->head;
}

typedef struct {
    int64_t first, stop;
} Keys;

/* Neither bound falls from one query to the next. */
INLINE Keys keys_seen(const Place *place, int64_t query) {
    const AttentionArgs *args = place->args;
    int64_t end = args->keys, index = place->query + query, position = args->reach.start + index;
    if (is_present(args->reach.ends)) {
        /* They were checked, but the caller's array is not ours to trust twice. */
        const int64_t *ends = at(place->run, args->reach.ends);
        end = min_of(max_of(ends[place->batch], 0), args->keys);
        position = min_of(max_of(position, end - args->queries + index), end - 1);
    }
    int64_t stop = min_of(max_of(position + args->reach.after + 1, 0), end);
    return (Keys){min_of(max_of(position - args->reach.before, 0), stop), stop};
}

INLINE float sink_of(const Place *place, int64_t head) {
    const float *sink = optional_floats(place->run, place->args->sinks, place->head + head);
    return sink ? *sink : -INFINITY;
}

/* True where one of `count` keys from `key` on is not kept. */
INLINE Ints load_unkept(const Place *place, int64_t head, int64_t query, int64_t key,
                        int64_t count) {
    typedef uint8_t Flags __attribute__((vector_size(LANES)));
    const Matrices *keep = &place->args->keep;
    const uint8_t *row = at(place->run, keep->data);
    row += offset_of(place, keep, head, query) + key * keep->column;
    Flags flags = {0};
    if (count == LANES && keep->column) memcpy(&flags, row, sizeof flags);
    else
        for (int lane = 0; lane < count; lane++) flags[lane] = row[lane * keep->column];
    Ints is_set = __builtin_convertvector(flags != 0, Ints);
    return place->args->keep_is_inverted ? is_set : ~is_set;
}

INLINE Vector load_bias(const Place *place, int64_t head, int64_t query, int64_t key,
                        int64_t count) {
    const float *row = row_of(place, &place->args->bias, head, query);
    return place->args->bias.column ? load_some(row + key, count) : splat(*row);
}

INLINE Vector capped(const AttentionArgs *args, Vector scores) {
    return hyperbolic_tangent(scores / (float)args->softcap) * (float)args->softcap;
}

INLINE Vector biased(const AttentionArgs *args, Vector scores, Vector bias) {
    if (args->rule == SCORES_HIDING) return choose(bias == -INFINITY, bias, scores + bias);
    return scores + bias;
}

/* What to subtract from scores whose largest is `peak`, so that hidden ones get no weight. */
INLINE Vector finite_peak(Vector peak) { return choose(peak == -INFINITY, splat(0.0f), peak); }

/* Rewrites an output row whose weights add up to 0 or NaN, as the rule says. */
void mend_row(const Place *place, float total, float *output);
