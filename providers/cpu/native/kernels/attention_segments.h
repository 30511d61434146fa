/* A narrow query's keys are cut into segments, so that threads can share a long context. The cuts
 * depend only on which keys it sees. */
#pragma once
#include "kernels/attention.h"

/* Below a third of a vector, queries are cheaper one at a time. */
enum { FEW_QUERIES = LANES / 3, SEGMENT_KEYS = 128, MAX_SEGMENTS = 16, PARTIAL_ALIGNMENT = 16 };

/* What one segment gives one head of one query. Its weights are e^(score - peak). */
typedef struct {
    float peak, total;
    float spare[PARTIAL_ALIGNMENT - 2];
    float sums[]; /* of weighted values, in whole vectors */
} Partial;

INLINE int64_t segments_for(int64_t keys) {
    return min_of(ceil_div(keys, SEGMENT_KEYS), MAX_SEGMENTS);
}

/* Segments begin whole vectors apart. Those past the last are empty. */
INLINE Keys segment_of(Keys seen, int64_t index) {
    int64_t keys = seen.stop - seen.first, segments = segments_for(keys);
    if (index >= segments) return (Keys){seen.stop, seen.stop};
    int64_t vectors = ceil_div(keys, LANES);
    return (Keys){seen.first + vectors * index / segments * LANES,
                  seen.first + min_of(vectors * (index + 1) / segments * LANES, keys)};
}

INLINE int64_t partial_floats(const AttentionArgs *args) {
    return PARTIAL_ALIGNMENT + round_up(args->width, PARTIAL_ALIGNMENT);
}

/* Partials are stored [batch][head][narrow query][segment]. */
INLINE int64_t partials_of_head(const AttentionArgs *args) {
    return min_of(args->queries, FEW_QUERIES) * segments_for(args->keys);
}

/* The place is at the first narrow query. */
INLINE Partial *partial_of(const Place *place, int64_t head, int64_t query, int64_t segment) {
    const AttentionArgs *args = place->args;
    int64_t index = (place->batch * args->heads + place->head + head) * partials_of_head(args) +
                    query * segments_for(args->keys) + segment;
    return (Partial *)((float *)at(place->run, args->partials) + index * partial_floats(args));
}

/* One segment for a few queries of a whole group. Keys and values have adjacent columns. */
void attend_narrow(const Place *place, int64_t queries, int64_t segment);

/* Makes the outputs of those queries, once all their segments are done. */
void merge_segments(const Place *place, int64_t queries);
