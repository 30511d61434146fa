/* Texts as Python joins them: see abi/ngrams.h. */
#pragma once
#include <string.h>

#include "abi/ngrams.h"
#include "runtime/run.h"

typedef struct {
    const uint8_t *start, *end;
} Span;

INLINE Span text_from(const uint8_t *start) {
    const uint8_t *end = start;
    while (*end != TEXT_END) end++;
    return (Span){start, end};
}

/* The next eight bytes or fewer, with zeros after them. TEXT_SLACK makes the read safe. */
INLINE uint64_t piece_at(const uint8_t *p, const uint8_t *end) {
    uint64_t piece;
    memcpy(&piece, p, sizeof piece);
    return piece & UINT64_MAX >> 8 * (8 - min_of(end - p, 8));
}
