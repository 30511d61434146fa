/* What Linux and macOS share. */
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <time.h>

#include "runtime/system.h"

/* The clock of Python's perf_counter, beside whose times a profile shows ours. */
#if defined(__APPLE__)
static const clockid_t CLOCK = CLOCK_UPTIME_RAW;
#else
static const clockid_t CLOCK = CLOCK_MONOTONIC;
#endif

int64_t clock_nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

bool start_thread(void *(*body)(void *), void *argument) {
    sigset_t all, previous;
    pthread_attr_t attributes;
    pthread_t thread;
    sigfillset(&all);
    pthread_attr_init(&attributes);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_attr_setstacksize(&attributes, THREAD_STACK_BYTES);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    bool started = pthread_create(&thread, &attributes, body, argument) == 0;
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    pthread_attr_destroy(&attributes);
    return started;
}

void yield_thread(void) { sched_yield(); }

void after_fork(void (*reset)(void)) { pthread_atfork(NULL, NULL, reset); }

static struct {
    pthread_mutex_t lock;
    pthread_cond_t rung;
    _Atomic uint64_t rings;
} bell = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, 0};

uint64_t bell_rings(void) { return bell.rings; }

void bell_wait(uint64_t rings) {
    pthread_mutex_lock(&bell.lock);
    while (bell.rings == rings) pthread_cond_wait(&bell.rung, &bell.lock);
    pthread_mutex_unlock(&bell.lock);
}

void bell_ring(int sleepers) {
    pthread_mutex_lock(&bell.lock);
    bell.rings++;
    pthread_mutex_unlock(&bell.lock);
    for (int i = 0; i < sleepers; i++) pthread_cond_signal(&bell.rung);
}

void bell_reset(void) {
    pthread_mutex_init(&bell.lock, NULL);
    pthread_cond_init(&bell.rung, NULL);
}
