/* What kernels use of the run that calls them. */
#pragma once
#include <stdbool.h>
#include <stddef.h>

#include "abi/runtime.h"
#include "runtime/pool.h"

#define INLINE static inline __attribute__((always_inline))

enum { SLICE_NANOSECONDS = 50000000 }; /* after which a call returns to Python */

struct Run {
    void *const *bases;
    int threads;
    const int32_t *cancel;
    Job *job; /* claimed at the first step that wants threads */
    int64_t *fault;
    /* The rest of the table. It changes at each step, so it keeps off the line that tasks read. */
    _Alignas(64) const int64_t *next_step;
    const int64_t *end_of_steps;
};

INLINE void *at(const Run *run, Ref ref) {
    return (void *)((uintptr_t)run->bases[ref.base] + (uintptr_t)ref.offset);
}

INLINE bool is_cancelled(const Run *run) { return __atomic_load_n(run->cancel, __ATOMIC_RELAXED); }

INLINE bool is_present(Ref ref) { return ref.base || ref.offset; }

/* The floats `offset` past an optional reference, or null if it is absent. */
INLINE const float *optional_floats(const Run *run, Ref ref, int64_t offset) {
    return is_present(ref) ? (const float *)at(run, ref) + offset : NULL;
}

INLINE void *scratch_of(const Run *run, Scratch scratch, int thread) {
    return (char *)at(run, scratch.memory) + thread * scratch.size;
}

INLINE int64_t min_of(int64_t a, int64_t b) { return a < b ? a : b; }
INLINE int64_t max_of(int64_t a, int64_t b) { return a > b ? a : b; }
INLINE int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }
INLINE int64_t round_up(int64_t a, int64_t b) { return ceil_div(a, b) * b; }

/* The largest of the fewest equal parts of `total` that are no larger than `limit`. */
INLINE int64_t even_part(int64_t total, int64_t limit) {
    return total ? ceil_div(total, ceil_div(total, limit)) : 1;
}

/* How many threads `nanoseconds` of work for one thread pay for. Estimates may be rough. */
int threads_for(const Run *run, double nanoseconds);

/* Runs tasks 0 to count - 1. What a task computes must not depend on the thread that takes it. */
Status run_tasks(Run *run, int threads, int64_t count, Task task, const void *context);

typedef void (*RangeTask)(const void *context, int64_t begin, int64_t end, int thread);

/* Covers 0 to count - 1 with ranges, on as many threads as items of this cost pay for. */
Status run_ranges(Run *run, int64_t count, double nanoseconds_each, RangeTask task,
                  const void *context);
