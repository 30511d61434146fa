/* What Winograd's method has in common in floats and in integers. */
#pragma once
#include "runtime/run.h"

/* The first output of a patch. The others follow at the kernel's dilation. */
typedef struct {
    int64_t image, y, x;
} Corner;

enum { LINE_WORDS = 16 };

/* An odd number of cache lines, so that the positions fall into different sets of the cache. */
INLINE int64_t pitch_for(int64_t words) { return (ceil_div(words, LINE_WORDS) | 1) * LINE_WORDS; }
