/* All that the kernels ask of the operating system. Each has its answers in system/. */
#pragma once
#include <stdbool.h>
#include <stdint.h>

enum { THREAD_STACK_BYTES = 1 << 20 };

int64_t clock_nanoseconds(void);

/* Differs from call to call, and between the children of a fork. */
uint64_t random_key(void);

/* Starts a detached thread that takes no signals. */
bool start_thread(void *(*body)(void *), void *argument);

void yield_thread(void);

/* Where this thread runs just now, or -1. */
int current_processor(void);

/* Moves this thread to any other processor that it may use. It is then free to come back. */
void leave_processor(int processor);

void prefer_huge_pages(void *memory, int64_t bytes);

/* On aarch64 only: whether the processor has the 8-bit dot product. */
bool has_arm_dot_product(void);

/* Calls `reset` in the child of each fork from now on. */
void after_fork(void (*reset)(void));

/* One bell for the whole process. A sleeper waits until the count of rings is no longer `rings`. */
uint64_t bell_rings(void);
void bell_wait(uint64_t rings);
void bell_ring(int sleepers);
void bell_reset(void);

/* Tells the core that this is a spin loop. */
static inline void relax(void) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("isb");
#endif
}
