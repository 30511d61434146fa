#include <stdlib.h>

#include "runtime/system.h"

uint64_t random_key(void) {
    uint64_t key;
    arc4random_buf(&key, sizeof key);
    return key;
}

/* macOS lets no program choose a thread's processor, or the size of its pages. */
int current_processor(void) { return -1; }
void leave_processor(int processor) { (void)processor; }
void prefer_huge_pages(void *memory, int64_t bytes) { (void)memory, (void)bytes; }

/* Every Mac with an Arm processor has it. */
bool has_arm_dot_product(void) { return true; }
