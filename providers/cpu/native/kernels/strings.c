#include "kernels/vocabulary.h"

Status epkit_index_strings(const IndexStringsArgs *args, Run *run) {
    const uint8_t *strings = at(run, args->strings);
    int64_t *starts = at(run, args->starts), *hashes = at(run, args->hashes);
    find_starts(strings, args->count, (uint8_t)args->end, starts);
    for (int64_t i = 0; i < args->count; i++) hashes[i] = hash_of(string_at(strings, starts, i));
    return STATUS_OK;
}

Status epkit_find_names(const FindNamesArgs *args, Run *run) {
    const Words known = open_vocabulary(run, &args->vocabulary);
    const uint8_t *next = at(run, args->names);
    int64_t *restrict positions = at(run, args->output);
    for (int64_t i = 0; i < args->count; i++) {
        Span name = string_from(next, NAME_END);
        positions[i] = position_of(&known, name);
        next = name.end + 1;
    }
    return STATUS_OK;
}

INLINE uint32_t rotated(uint32_t word, int bits) { return word << bits | word >> (32 - bits); }

static uint32_t murmur_of(Span text, uint32_t hash) {
    const int64_t length = text.end - text.start;
    for (int64_t i = 0; i < length; i += 4) {
        hash ^= rotated((uint32_t)piece_of(text, i) * 0xcc9e2d51, 15) * 0x1b873593;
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
        Span text = string_from(next, TEXT_END);
        hashes[i] = murmur_of(text, (uint32_t)args->seed);
        next = text.end + 1;
    }
    return STATUS_OK;
}
