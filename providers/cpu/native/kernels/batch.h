/* Walking a batch of products. */
#pragma once
#include "abi/products.h"
#include "runtime/run.h"

INLINE int64_t batch_count(const BatchAxis axes[3]) {
    return axes[0].count * axes[1].count * axes[2].count;
}

/* How far each operand of one item lies from the first's. */
INLINE BatchAxis batch_offsets(const BatchAxis axes[3], int64_t item) {
    BatchAxis offsets = {0};
    for (int i = 2; i >= 0 && item; i--) {
        int64_t position = item % axes[i].count;
        offsets.left += position * axes[i].left;
        offsets.right += position * axes[i].right;
        offsets.output += position * axes[i].output;
        item /= axes[i].count;
    }
    return offsets;
}
