/* From one element type to another. */
#pragma once
#include "kernels/elements.h"

/* As Cast. Floats of 16 bits go only to and from float32, and no float goes to uint64. A float is
 * cut towards zero, to 32 bits or else 64: what does not fit those becomes their lowest number. */
void convert(ElementType from, ElementType to, const void *source, void *target, int64_t count);
