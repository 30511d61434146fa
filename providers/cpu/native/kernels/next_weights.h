/* A product fetches each block of weights during the one before. For its first, that is another's.
 */
#pragma once
#include "runtime/run.h"

/* Where this thread will start to read the next product's weights, or 0. Only a hint. */
uintptr_t next_weights(const Run *run, int thread, int threads);

/* Whether the pool gives `thread` no other task after this one, unless it takes another's. */
INLINE bool ends_share(int64_t task, int64_t tasks, int thread, int threads) {
    return task + 1 == tasks * (thread + 1) / threads;
}
