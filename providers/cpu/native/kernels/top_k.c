/* A heap holds the best so far, and a vector at a time is held against the worst of those. */
#include "abi/rows.h"
#include "kernels/heap.h"

typedef struct {
    const TopKArgs *args;
    const Run *run;
} Selection;

static void fill_heap(const TopKArgs *args, const float *row, int64_t *heap) {
    for (int64_t i = 0; i < args->k; i += LANES) {
        int64_t count = min_of(LANES, args->k - i);
        Ints ranks = ranks_of(load_some(row + i, count), args->takes_largest);
        for (int lane = 0; lane < count; lane++) heap[i + lane] = entry_of(ranks[lane], i + lane);
    }
    make_heap(heap, args->k);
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
