/* Reading joined strings, and finding them in a Vocabulary. TEXT_SLACK makes wide reads safe. */
#pragma once
#include <string.h>

#include "abi/strings.h"
#include "kernels/key_table.h"

typedef struct {
    const uint8_t *start, *end;
} Span;

INLINE uint64_t eight_bytes_at(const uint8_t *p) {
    uint64_t bytes;
    memcpy(&bytes, p, sizeof bytes);
    return bytes;
}

INLINE Span string_from(const uint8_t *start, uint8_t end) {
    const uint64_t ones = 0x0101010101010101;
    for (const uint8_t *p = start;; p += 8) {
        uint64_t others = eight_bytes_at(p) ^ end * ones;
        uint64_t ends = (others - ones) & ~others & ones << 7; /* the lowest marks the first */
        if (ends) return (Span){start, p + __builtin_ctzll(ends) / 8};
    }
}

INLINE void find_starts(const uint8_t *strings, int64_t count, uint8_t end, int64_t *starts) {
    starts[0] = 0;
    for (int64_t i = 0; i < count; i++)
        starts[i + 1] = string_from(strings + starts[i], end).end + 1 - strings;
}

INLINE Span string_at(const uint8_t *strings, const int64_t *starts, int64_t index) {
    return (Span){strings + starts[index], strings + starts[index + 1] - 1};
}

/* The eight bytes from `offset` on, with zeros for those past the end. */
INLINE uint64_t piece_of(Span word, int64_t offset) {
    int64_t spare = 8 - min_of(word.end - word.start - offset, 8);
    return eight_bytes_at(word.start + offset) & UINT64_MAX >> 8 * spare;
}

INLINE int64_t hash_of(Span word) {
    uint64_t hash = (uint64_t)(word.end - word.start) << 56;
    for (int64_t i = 0; i < word.end - word.start; i += 8) {
        hash = (hash ^ piece_of(word, i)) * 0xff51afd7ed558ccd;
        hash ^= hash >> 32;
    }
    return (int64_t)hash;
}

INLINE bool are_equal(Span a, Span b) {
    if (a.end - a.start != b.end - b.start) return false;
    for (int64_t i = 0; i < a.end - a.start; i += 8)
        if (piece_of(a, i) != piece_of(b, i)) return false;
    return true;
}

typedef struct {
    Table hashes;
    const uint8_t *strings;
    const int64_t *starts;
} Words;

INLINE Words open_vocabulary(const Run *run, const Vocabulary *vocabulary) {
    return (Words){open_table(run, &vocabulary->hashes), at(run, vocabulary->strings),
                   at(run, vocabulary->starts)};
}

/* If it is not there, its hash with the sign bit set. */
INLINE int64_t position_of(const Words *known, Span word) {
    int64_t hash = hash_of(word);
    const KeySlot *slot = home_of(&known->hashes, hash);
    for (; slot->key != known->hashes.vacant; slot++)
        if (slot->key == hash &&
            are_equal(word, string_at(known->strings, known->starts, slot->value)))
            return slot->value;
    return hash | INT64_MIN;
}
