#define _CRT_RAND_S
#define WIN32_LEAN_AND_MEAN
#include <stdlib.h>
#include <windows.h>

#include "runtime/system.h"

int64_t clock_nanoseconds(void) {
    LARGE_INTEGER now, rate;
    QueryPerformanceCounter(&now);
    QueryPerformanceFrequency(&rate);
    int64_t seconds = now.QuadPart / rate.QuadPart, rest = now.QuadPart % rate.QuadPart;
    return seconds * 1000000000 + rest * 1000000000 / rate.QuadPart;
}

uint64_t random_key(void) {
    unsigned low, high;
    if (rand_s(&low) || rand_s(&high)) return (uint64_t)clock_nanoseconds();
    return (uint64_t)high << 32 | low;
}

/* The library stays loaded from then on, since the thread runs its code. */
bool start_thread(void *(*body)(void *), void *argument) {
    HMODULE library;
    DWORD pinning = GET_MODULE_HANDLE_EX_FLAG_PIN | GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS;
    if (!GetModuleHandleExW(pinning, (LPCWSTR)body, &library)) return false;
    /* Its result is ignored, and 64-bit Windows has one calling convention. */
    LPTHREAD_START_ROUTINE routine = (LPTHREAD_START_ROUTINE)(void *)body;
    HANDLE thread = CreateThread(NULL, THREAD_STACK_BYTES, routine, argument,
                                 STACK_SIZE_PARAM_IS_A_RESERVATION, NULL);
    return thread && CloseHandle(thread);
}

void yield_thread(void) { SwitchToThread(); }

/* Windows itself gives a thread that wakes an idle processor. */
int current_processor(void) { return -1; }
void leave_processor(int processor) { (void)processor; }

/* They need a privilege that few users have. */
void prefer_huge_pages(void *memory, int64_t bytes) { (void)memory, (void)bytes; }

bool has_arm_dot_product(void) {
    return IsProcessorFeaturePresent(PF_ARM_V82_DP_INSTRUCTIONS_AVAILABLE);
}

void after_fork(void (*reset)(void)) { (void)reset; }

static struct {
    SRWLOCK lock;
    CONDITION_VARIABLE rung;
    _Atomic uint64_t rings;
} bell = {SRWLOCK_INIT, CONDITION_VARIABLE_INIT, 0};

uint64_t bell_rings(void) { return bell.rings; }

void bell_wait(uint64_t rings) {
    AcquireSRWLockExclusive(&bell.lock);
    while (bell.rings == rings) SleepConditionVariableSRW(&bell.rung, &bell.lock, INFINITE, 0);
    ReleaseSRWLockExclusive(&bell.lock);
}

void bell_ring(int sleepers) {
    AcquireSRWLockExclusive(&bell.lock);
    bell.rings++;
    ReleaseSRWLockExclusive(&bell.lock);
    for (int i = 0; i < sleepers; i++) WakeConditionVariable(&bell.rung);
}

void bell_reset(void) {}
