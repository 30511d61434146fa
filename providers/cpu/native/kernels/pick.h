/* The innermost loop of the gathers that take single elements. */
#pragma once
#include "kernels/elements.h"

/* target[i] = table[indices[i] * pitch + i * step], where indices count from the end if negative */
typedef struct {
    const char *table;
    const char *indices;
    char *target;
    int64_t count, size, pitch, step;
} Picking;

INLINE bool can_pick(int64_t bytes) { return bytes == 1 || bytes == 2 || bytes == 4 || bytes == 8; }

/* False if an index is out of range. */
bool pick_elements(const Picking *picking, ElementType index_type, int64_t element_size);
