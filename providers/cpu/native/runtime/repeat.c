#include <string.h>

#include "runtime/run.h"
#include "runtime/system.h"

static void make_moves(const Move *moves, int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; i++)
        memcpy((void *)moves[i].target, (const void *)moves[i].source, (size_t)moves[i].bytes);
}

static void end_trip(Loop *loop) {
    loop->has_stopped = loop->condition && !*loop->condition;
    make_moves(loop->moves, loop->early_moves, loop->move_count);
    for (int64_t i = 0; i < loop->move_count; i++) {
        loop->moves[i].source += (uintptr_t)loop->moves[i].source_step;
        loop->moves[i].target += (uintptr_t)loop->moves[i].target_step;
    }
    loop->trip++;
}

int epkit_repeat(Loop *loop, const int64_t *table, int64_t words, void *const *bases, int threads,
                 uintptr_t cancel, Progress *progress) {
    const int64_t start = clock_nanoseconds();
    while (loop->trip < loop->end && !loop->has_stopped) {
        if (clock_nanoseconds() - start >= SLICE_NANOSECONDS) return 0;
        if (loop->counter) *loop->counter = loop->trip;
        make_moves(loop->moves, 0, loop->early_moves);
        if (!epkit_run(table, words, bases, threads, cancel, NULL, progress)) return 0;
        *progress = (Progress){0};
        end_trip(loop);
    }
    return 1;
}
