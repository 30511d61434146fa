/* Stretches of memory to fetch at an even pace, while multiplying. */
#pragma once
#include "runtime/run.h"

enum { CACHE_LINE = 64, MAX_STRETCHES = 32 };

typedef struct {
    uintptr_t begin, end;
} Stretch;

typedef struct {
    Stretch stretches[MAX_STRETCHES];
    int count, current;
    int64_t bytes;
    uintptr_t step; /* bytes for each term of a tile */
} Lookahead;

INLINE void clear_lookahead(Lookahead *ahead) {
    ahead->count = ahead->current = 0;
    ahead->bytes = 0;
}

/* Only a hint, so it may lie anywhere, or be dropped. */
INLINE void add_bytes(Lookahead *ahead, uintptr_t begin, int64_t bytes) {
    if (ahead->count == MAX_STRETCHES || bytes <= 0) return;
    ahead->stretches[ahead->count++] = (Stretch){begin, begin + (uintptr_t)bytes};
    ahead->bytes += bytes;
}

INLINE void add_floats(Lookahead *ahead, const float *base, int64_t offset, int64_t floats) {
    add_bytes(ahead, (uintptr_t)base + (uintptr_t)offset * sizeof(float),
              floats * (int64_t)sizeof(float));
}

/* A tile stays in one stretch, so the last one in each goes half to waste. */
INLINE void spread_over(Lookahead *ahead, int64_t tiles, int64_t depth) {
    int64_t terms = max_of(1, tiles - ahead->count / 2) * depth;
    ahead->step = (uintptr_t)min_of(CACHE_LINE, ceil_div(ahead->bytes, terms));
}

/* Where the next tile starts to fetch. With nothing left, that is `near`, and the step is 0. */
INLINE uintptr_t next_fetch(Lookahead *ahead, int64_t depth, const float *near) {
    if (ahead->current == ahead->count) {
        ahead->step = 0;
        return (uintptr_t)near;
    }
    Stretch *stretch = &ahead->stretches[ahead->current];
    uintptr_t start = stretch->begin;
    stretch->begin += (uintptr_t)depth * ahead->step;
    ahead->current += stretch->begin >= stretch->end;
    return start;
}
