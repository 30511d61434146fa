/* A heap holds the best so far, and a vector at a time is held against the worst of those. */
#include "abi/rows.h"
#include "simd/vector.h"

typedef struct {
    const TopKArgs *args;
    const Run *run;
} Selection;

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
static void sink(int64_t *heap, int64_t count, int64_t place, int64_t entry) {
    for (int64_t child; (child = 2 * place + 1) < count; place = child) {
        child += child + 1 < count && heap[child + 1] < heap[child];
        if (heap[child] >= entry) break;
        heap[place] = heap[child];
    }
    heap[place] = entry;
}

static void fill_heap(const TopKArgs *args, const float *row, int64_t *heap) {
    for (int64_t i = 0; i < args->k; i += LANES) {
        int64_t count = min_of(LANES, args->k - i);
        Ints ranks = ranks_of(load_some(row + i, count), args->takes_largest);
        for (int lane = 0; lane < count; lane++) heap[i + lane] = entry_of(ranks[lane], i + lane);
    }
    for (int64_t place = args->k / 2; place--;) sink(heap, args->k, place, heap[place]);
}

static void offer_rest(TopKArgs args, const float *row, int64_t *heap) {
    for (int64_t i = args.k; i < args.width; i += LANES) {
        int64_t count = min_of(LANES, args.width - i);
        Ints ranks = ranks_of(load_some(row + i, count), args.takes_largest);
        Ints is_better = (ranks > (int32_t)(heap[0] >> 32)) & first_lanes(count);
        for (uint32_t lanes = lane_bits(is_better); lanes; lanes &= lanes - 1) {
            int lane = __builtin_ctz(lanes);
            int64_t entry = entry_of(ranks[lane], i + lane);
            if (entry > heap[0]) sink(heap, args.k, 0, entry);
        }
    }
}

static void select_range(const void *context, int64_t begin, int64_t end, int thread) {
    const Selection *job = context;
    const TopKArgs *args = job->args;
    (void)thread;
    for (int64_t index = begin; index < end; index++) {
        const float *row = (const float *)at(job->run, args->input) + index * args->width;
        float *values = (float *)at(job->run, args->values) + index * args->k;
        int64_t *heap = (int64_t *)at(job->run, args->positions) + index * args->k;
        fill_heap(args, row, heap);
        offer_rest(*args, row, heap);
        for (int64_t last = args->k; last--;) { /* the heap shrinks as its place is taken */
            int64_t position = position_in(heap[0]);
            sink(heap, last, 0, heap[last]);
            heap[last] = position;
            values[last] = row[position];
        }
    }
}

Status epkit_top_k(const TopKArgs *args, Run *run) {
    Selection job = {args, run};
    if (!args->k) return STATUS_OK;
    return run_ranges(run, args->rows, 0.2 * (double)args->width + 50 * (double)args->k,
                      select_range, &job);
}
