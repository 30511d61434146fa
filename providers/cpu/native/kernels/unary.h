/* Functions of one argument over a block of memory, for chains and epilogues alike. */
#pragma once
#include "runtime/run.h"

/* Maps `rows` rows of `width` floats, `stride` apart on both sides. It may work in place. */
void apply_unary(const Unary *unary, const float *source, float *target, int64_t rows,
                 int64_t width, int64_t stride);
