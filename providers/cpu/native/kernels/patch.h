/* Copying two axes of elements, with any strides. */
#pragma once
#include "abi/movement.h"
#include "simd/vector.h"

typedef struct {
    const char *source;
    char *target;
    CopyAxis down, across;
} Patch;

void copy_patch(const Patch *patch, int64_t element_size);

/* From `size` to twice as many bytes, as two pieces that may overlap. */
INLINE void copy_both_ends(const char *source, char *target, int64_t bytes, size_t size) {
    memcpy(target, source, size);
    memcpy(target + bytes - size, source + bytes - size, size);
}

/* Calling memcpy would cost a short row more than its bytes do. */
INLINE void copy_row(const char *source, char *target, int64_t bytes) {
    const int64_t whole = sizeof(Vector);
    if (bytes < 4 || bytes > 1024) memcpy(target, source, (size_t)bytes);
    else if (bytes <= 8) copy_both_ends(source, target, bytes, 4);
    else if (bytes <= 16) copy_both_ends(source, target, bytes, 8);
    else if (bytes <= 32) copy_both_ends(source, target, bytes, 16);
    else if (bytes <= 64) copy_both_ends(source, target, bytes, 32);
    else {
        for (int64_t i = 0; i < bytes; i += whole) {
            int64_t start = min_of(i, bytes - whole);
            memcpy(target + start, source + start, sizeof(Vector));
        }
    }
}
