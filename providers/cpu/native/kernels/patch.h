/* Copying two axes of elements, with any strides. */
#pragma once
#include "abi/movement.h"
#include "runtime/run.h"

typedef struct {
    const char *source;
    char *target;
    CopyAxis down, across;
} Patch;

void copy_patch(const Patch *patch, int64_t element_size);
