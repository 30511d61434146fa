#include "runtime/pool.h"

#include <stdalign.h>
#include <stdatomic.h>
#include <string.h>

#include "runtime/system.h"

enum {
    MAX_JOBS = 16,
    CACHE_LINE = 128,
    SPIN_NANOSECONDS = 500000,
    WAKING_NANOSECONDS = 100000,    /* about how long a sleeper takes to get up */
    SETTLING_NANOSECONDS = 5000000, /* between a worker's moves, which may find no free core */
    GRACE_NANOSECONDS = 8000,       /* at most, before a thread takes tasks of another */
    SPINS_PER_YIELD = 256,
};

/* Seat 0 is the caller's, so its bit is free to say that workers may join. */
static const uint64_t OPEN = 1;

typedef struct {
    alignas(CACHE_LINE) _Atomic int64_t next;
    int64_t end;
} Share;

struct Job {
    alignas(CACHE_LINE) _Atomic uint64_t seated;
    _Atomic int threads;
    Task task;
    const void *context;
    const int32_t *cancel;
    alignas(CACHE_LINE) atomic_bool claimed;
    Share shares[POOL_MAX_THREADS];
};

static struct {
    Job jobs[MAX_JOBS];
    _Atomic int jobs_in_use; /* the most that ever were */
    _Atomic int workers;
    alignas(CACHE_LINE) _Atomic int callers;
    _Atomic int sleepers;
    _Atomic int64_t last_ring;
    _Atomic int callers_processor; /* the latest caller's */
} pool;

static bool has_tasks(const Share *share) {
    return atomic_load_explicit(&share->next, memory_order_relaxed) < share->end;
}

/* A short task is sooner done by its owner, who has its data, than moved to another core's cache.
 */
static void leave_time(const Job *job, int owner, int64_t started, int64_t *deadline) {
    while (has_tasks(&job->shares[owner]) && atomic_load(&job->seated) >> owner & 1) {
        const int64_t now = clock_nanoseconds(), part = (now - started) / 2;
        if (!*deadline) *deadline = now + (part < GRACE_NANOSECONDS ? part : GRACE_NANOSECONDS);
        if (now >= *deadline) return;
        relax();
    }
}

static void work_through(Job *job, int seat, int threads) {
    int64_t started = clock_nanoseconds(), deadline = 0;
    for (int turn = 0; turn < threads; turn++) {
        Share *share = &job->shares[(seat + turn) % threads];
        if (turn) leave_time(job, (seat + turn) % threads, started, &deadline);
        while (has_tasks(share)) {
            int64_t index = atomic_fetch_add_explicit(&share->next, 1, memory_order_relaxed);
            if (index >= share->end) break;
            if (__atomic_load_n(job->cancel, __ATOMIC_RELAXED)) return;
            job->task(job->context, index, seat);
        }
    }
}

/* Helps with the job if it has a free seat, by preference the worker's usual one. */
static bool join(Job *job, int usual_seat) {
    uint64_t seated = atomic_load(&job->seated);
    uint64_t vacant = ~seated & ((UINT64_C(1) << atomic_load(&job->threads)) - 1);
    if (!(seated & OPEN) || !vacant) return false;
    int seat = vacant >> usual_seat & 1 ? usual_seat : 63 - __builtin_clzll(vacant);
    uint64_t bit = UINT64_C(1) << seat;
    if (!atomic_compare_exchange_strong(&job->seated, &seated, seated | bit)) return true;
    int threads = atomic_load(&job->threads); /* by now it may be a later, smaller job */
    if (seat < threads) work_through(job, seat, threads);
    atomic_fetch_and(&job->seated, seat < threads ? ~(bit | OPEN) : ~bit);
    return true;
}

/* Callers occupy cores too, so as many workers stand back. */
static int workers_wanted(void) {
    int callers = atomic_load(&pool.callers);
    return atomic_load(&pool.workers) - (callers > 1 ? callers - 1 : 0);
}

static bool join_any(int worker) {
    int count = atomic_load(&pool.jobs_in_use);
    for (int i = 0; i < count; i++) {
        Job *job = &pool.jobs[(worker + i) % count];
        if ((atomic_load(&job->seated) & OPEN) && worker <= workers_wanted() && join(job, worker))
            return true;
    }
    return false;
}

static void sleep_until_rung(void) {
    uint64_t rings = bell_rings();
    atomic_fetch_add(&pool.sleepers, 1);
    bell_wait(rings);
    atomic_fetch_sub(&pool.sleepers, 1);
}

/* The system may wake a worker on its caller's core, and leave both there for seconds. */
static void make_way(int64_t *last_move) {
    int processor = atomic_load_explicit(&pool.callers_processor, memory_order_relaxed);
    if (current_processor() != processor) return;
    int64_t now = clock_nanoseconds();
    if (now - *last_move < SETTLING_NANOSECONDS) return;
    *last_move = now;
    leave_processor(processor);
}

static void *serve(void *argument) {
    int worker = (int)(intptr_t)argument;
    int64_t idle_since = 0, last_move = 0;
    for (unsigned spins = 1;; spins++) {
        if (spins % SPINS_PER_YIELD == 1) make_way(&last_move);
        if (join_any(worker)) {
            idle_since = spins = 0;
        } else if (spins % SPINS_PER_YIELD) {
            relax();
        } else if (!idle_since) {
            idle_since = clock_nanoseconds();
        } else if (clock_nanoseconds() - idle_since < SPIN_NANOSECONDS) {
            yield_thread();
        } else {
            sleep_until_rung();
            idle_since = 0;
        }
    }
    return NULL;
}

/* Starts or wakes workers. One that falls asleep just now misses this job and gets the next. */
static void summon(int helpers) {
    int workers = atomic_load(&pool.workers);
    while (workers < helpers) {
        if (!atomic_compare_exchange_strong(&pool.workers, &workers, workers + 1)) continue;
        if (!start_thread(serve, (void *)(intptr_t)++workers)) break;
    }
    int sleepers = atomic_load(&pool.sleepers);
    if (!sleepers) return;
    int wanted = workers_wanted();
    int missing = (helpers < wanted ? helpers : wanted) - (workers - sleepers);
    if (missing <= 0) return;
    int64_t now = clock_nanoseconds();
    if (now - atomic_load(&pool.last_ring) < WAKING_NANOSECONDS) return;
    atomic_store(&pool.last_ring, now);
    bell_ring(missing);
}

void pool_run(Job *job, int threads, int64_t count, Task task, const void *context,
              const int32_t *cancel) {
    for (int seat = 0; seat < threads; seat++) {
        atomic_store_explicit(&job->shares[seat].next, count * seat / threads,
                              memory_order_relaxed);
        job->shares[seat].end = count * (seat + 1) / threads;
    }
    job->task = task;
    job->context = context;
    job->cancel = cancel;
    atomic_store_explicit(&job->threads, threads, memory_order_relaxed);
    atomic_store_explicit(&job->seated, OPEN, memory_order_release);
    summon(threads - 1);
    work_through(job, 0, threads);
    atomic_fetch_and(&job->seated, ~OPEN);
    for (unsigned spins = 1; atomic_load(&job->seated); spins++) {
        if (spins % SPINS_PER_YIELD) relax();
        else yield_thread();
    }
}

Job *pool_claim(void) {
    for (int i = 0; i < MAX_JOBS; i++) {
        if (atomic_exchange(&pool.jobs[i].claimed, true)) continue;
        int in_use = atomic_load(&pool.jobs_in_use);
        while (in_use <= i && !atomic_compare_exchange_weak(&pool.jobs_in_use, &in_use, i + 1)) {
        }
        atomic_fetch_add(&pool.callers, 1);
        atomic_store_explicit(&pool.callers_processor, current_processor(), memory_order_relaxed);
        return &pool.jobs[i];
    }
    return NULL;
}

void pool_release(Job *job) {
    atomic_fetch_sub(&pool.callers, 1);
    atomic_store(&job->claimed, false);
}

/* A forked child has none of the threads, and starts its own when it needs them. */
static void forget_threads(void) {
    memset(&pool, 0, sizeof pool);
    bell_reset();
}

__attribute__((constructor)) static void watch_forks(void) { after_fork(forget_threads); }
