#define _GNU_SOURCE
#include <sched.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/random.h>

#include "runtime/system.h"

uint64_t random_key(void) {
    uint64_t key;
    return getrandom(&key, sizeof key, 0) == sizeof key ? key : (uint64_t)clock_nanoseconds();
}

int current_processor(void) { return sched_getcpu(); }

void leave_processor(int processor) {
    cpu_set_t allowed, others;
    if (processor < 0 || sched_getaffinity(0, sizeof allowed, &allowed)) return;
    others = allowed;
    CPU_CLR(processor, &others);
    if (!sched_setaffinity(0, sizeof others, &others))
        sched_setaffinity(0, sizeof allowed, &allowed);
}

void prefer_huge_pages(void *memory, int64_t bytes) { madvise(memory, bytes, MADV_HUGEPAGE); }

#if defined(__aarch64__)
bool has_arm_dot_product(void) { return getauxval(AT_HWCAP) & HWCAP_ASIMDDP; }
#endif
