#include "kernels/texts.h"

INLINE uint32_t rotated(uint32_t word, int bits) { return word << bits | word >> (32 - bits); }

static uint32_t murmur_of(Span text, uint32_t hash) {
    const int64_t length = text.end - text.start;
    for (int64_t i = 0; i < length; i += 4) {
        hash ^= rotated((uint32_t)piece_at(text.start + i, text.end) * 0xcc9e2d51, 15) * 0x1b873593;
        if (i + 4 <= length) hash = rotated(hash, 13) * 5 + 0xe6546b64;
    }
    hash ^= (uint32_t)length;
    hash = (hash ^ hash >> 16) * 0x85ebca6b;
    hash = (hash ^ hash >> 13) * 0xc2b2ae35;
    return hash ^ hash >> 16;
}

Status epkit_murmur(const MurmurArgs *args, Run *run) {
    const uint8_t *next = at(run, args->texts);
    uint32_t *hashes = at(run, args->output);
    for (int64_t i = 0; i < args->count; i++) {
        Span text = text_from(next);
        hashes[i] = murmur_of(text, (uint32_t)args->seed);
        next = text.end + 1;
    }
    return STATUS_OK;
}
