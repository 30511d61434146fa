/* TopK of any type. A heap holds the best so far, with the worst of those on top. */
#include <string.h>

#include "abi/rows.h"
#include "kernels/elements.h"

typedef struct {
    int64_t rank, position;
} Entry;

typedef struct {
    const TopKArgs *args;
    const Run *run;
} Selection;

INLINE bool is_worse(Entry a, Entry b) {
    return (a.rank < b.rank) | ((a.rank == b.rank) & (a.position > b.position));
}

static void sink_entry(Entry *heap, int64_t count, int64_t place, Entry entry) {
    for (int64_t child; (child = 2 * place + 1) < count; place = child) {
        child += child + 1 < count && is_worse(heap[child + 1], heap[child]);
        if (!is_worse(heap[child], entry)) break;
        heap[place] = heap[child];
    }
    heap[place] = entry;
}

/* Here a NaN is the largest number, whichever end is wanted. */
INLINE void fill_heap(ElementType type, const TopKArgs *args, const void *row, Entry *heap) {
    const int64_t k = args->k, width = args->width, flip = args->takes_largest ? 0 : -1;
    for (int64_t i = 0; i < k; i++) heap[i] = (Entry){rank_at(type, row, i, 0) ^ flip, i};
    for (int64_t place = k / 2; place--;) sink_entry(heap, k, place, heap[place]);
    for (int64_t i = k; i < width; i++) {
        const int64_t rank = rank_at(type, row, i, 0) ^ flip;
        if (__builtin_expect(rank > heap[0].rank, 0)) sink_entry(heap, k, 0, (Entry){rank, i});
    }
}

static void select_range(const void *context, int64_t begin, int64_t end, int thread) {
    const Selection *job = context;
    const TopKArgs *args = job->args;
    const int64_t size = size_of_type((ElementType)args->type);
    Entry *heap = scratch_of(job->run, args->scratch, thread);
    for (int64_t index = begin; index < end; index++) {
        const char *row = (const char *)at(job->run, args->input) + index * args->width * size;
        char *values = (char *)at(job->run, args->values) + index * args->k * size;
        int64_t *positions = (int64_t *)at(job->run, args->positions) + index * args->k;
        WITH_TYPE((ElementType)args->type, fill_heap, args, row, heap)
        for (int64_t last = args->k; last--;) {
            positions[last] = heap[0].position;
            memcpy(values + last * size, row + heap[0].position * size, (size_t)size);
            sink_entry(heap, last, 0, heap[last]);
        }
    }
}

Status epkit_top_k_by_heap(const TopKArgs *args, Run *run) {
    Selection job = {args, run};
    if (!args->k) return STATUS_OK;
    return run_ranges(run, args->rows, 0.7 * (double)args->width + 50 * (double)args->k,
                      select_range, &job);
}
