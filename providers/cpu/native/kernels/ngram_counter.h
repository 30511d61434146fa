/* Counting one row's n-grams as its tokens come, so that a text of any length needs no memory. */
#pragma once
#include <string.h>

#include "abi/text_ngrams.h"
#include "kernels/key_table.h"

typedef struct {
    const NgramPool *pool;
    Table branches;
    float *counts;
    int64_t reach; /* from an n-gram's first token to its last, at most */
    int64_t seen;
    int32_t recent[NGRAM_WINDOW];
} Counter;

INLINE void start_row(Counter *counter, const Run *run, const NgramPool *pool, float *counts) {
    counter->pool = pool;
    counter->branches = open_table(run, &pool->branches);
    counter->counts = memset(counts, 0, (size_t)pool->width * sizeof *counts);
    counter->reach = (pool->longest - 1) * pool->strides;
    counter->seen = 0;
}

/* Counts the n-gram that `prefix` and a token make, if it is one. Gives it as a prefix, or 0. */
INLINE int64_t extend(Counter *counter, int64_t prefix, int64_t position) {
    int32_t token = counter->recent[(uint64_t)position % NGRAM_WINDOW];
    if (!token) return 0;
    int64_t branch = value_of(&counter->branches, prefix * counter->pool->base + token);
    if ((uint32_t)branch) counter->counts[(uint32_t)branch - 1] += 1;
    return branch >> 32;
}

INLINE void count_from(Counter *counter, int64_t first) {
    int64_t root = extend(counter, 0, first);
    for (int64_t stride = 1; root && stride <= counter->pool->strides; stride++) {
        int64_t prefix = root;
        int64_t last = min_of(first + (counter->pool->longest - 1) * stride, counter->seen - 1);
        if (first + stride > last) break;
        for (int64_t next = first + stride; prefix && next <= last; next += stride)
            prefix = extend(counter, prefix, next);
    }
}

INLINE void add_token(Counter *counter, int64_t token) {
    counter->recent[(uint64_t)counter->seen++ % NGRAM_WINDOW] = (int32_t)token;
    if (counter->seen > counter->reach) count_from(counter, counter->seen - 1 - counter->reach);
}

INLINE void end_row(Counter *counter) {
    for (int64_t first = max_of(counter->seen - counter->reach, 0); first < counter->seen; first++)
        count_from(counter, first);
}
