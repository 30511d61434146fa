/* Heaps of floats' ranks, each with the position that it came from. */
#pragma once
#include "simd/vector.h"

/* Integers that rank as the floats should: NaN above every number, and both zeros alike. */
INLINE Ints ranks_of(Vector x, bool takes_largest) {
    Ints size = (Ints)magnitude(x), is_negative = x < 0.0f, is_nan = x != x;
    Ints rank = (((size ^ is_negative) - is_negative) & ~is_nan) | (INT32_MAX & is_nan);
    return takes_largest ? rank : -rank;
}

/* An entry is a rank above a position. Of equal ranks, the earlier position is the larger entry. */
INLINE int64_t entry_of(int32_t rank, int64_t position) {
    return (int64_t)((uint64_t)rank << 32 | (uint32_t)~position);
}

INLINE int64_t position_in(int64_t entry) { return (uint32_t)~entry; }

/* Puts `entry` at `place` or below, in a heap whose least is at the top. */
static inline void sink(int64_t *heap, int64_t count, int64_t place, int64_t entry) {
    for (int64_t child; (child = 2 * place + 1) < count; place = child) {
        child += child + 1 < count && heap[child + 1] < heap[child];
        if (heap[child] >= entry) break;
        heap[place] = heap[child];
    }
    heap[place] = entry;
}

INLINE void make_heap(int64_t *heap, int64_t count) {
    for (int64_t place = count / 2; place--;) sink(heap, count, place, heap[place]);
}
