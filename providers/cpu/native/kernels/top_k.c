/* A row of floats is sifted by a bound that at least k of them reach, and what is left is sorted.
 */
#include "abi/rows.h"
#include "kernels/heap.h"

enum { DIGIT_BITS = 8, DIGITS = 4, BUCKETS = 1 << DIGIT_BITS, FEW = 48 };

typedef struct {
    const TopKArgs *args;
    const Run *run;
} Selection;

typedef struct {
    const float *numbers;
    int64_t width, k;
    bool takes_largest;
} Row;

INLINE Ints ranks_at(Row row, int64_t i) {
    if (i + LANES <= row.width) return ranks_of(load(row.numbers + i), row.takes_largest);
    const Ints is_real = first_lanes(row.width - i);
    Ints ranks = ranks_of(load_some(row.numbers + i, row.width - i), row.takes_largest);
    return (ranks & is_real) | (INT32_MIN & ~is_real);
}

/* The row falls into groups, and this is the k-th best of their bests. */
static int32_t bound_of(Row row, Ints *bests) {
    const int64_t vectors = ceil_div(2 * row.k, LANES);
    if (2 * vectors * LANES > row.width) return INT32_MIN + 1;
    for (int64_t v = 0; v < vectors; v++) bests[v] = ranks_at(row, v * LANES);
    for (int64_t i = vectors * LANES, v = 0; i < row.width;
         i += LANES, v = v + 1 < vectors ? v + 1 : 0) {
        Ints ranks = ranks_at(row, i), is_better = ranks > bests[v];
        bests[v] = (ranks & is_better) | (bests[v] & ~is_better);
    }
    int64_t bound = INT32_MIN;
    for (int64_t bit = 1ll << 31; bit; bit /= 2) {
        int64_t reaching = 0;
        for (int64_t v = 0; v < vectors; v++)
            reaching += __builtin_popcount(lane_bits(bests[v] >= (int32_t)(bound + bit)));
        bound += reaching >= row.k ? bit : 0;
        if (reaching == row.k) break;
    }
    return (int32_t)bound;
}

/* Better ranks have lower digits. */
INLINE uint32_t digit_of(int64_t entry, int digit) {
    return ((uint32_t)(entry >> 32) ^ INT32_MAX) >> digit * DIGIT_BITS & (BUCKETS - 1);
}

/* From the best down. `entries` must be in the order of their positions among equal ranks. */
static void sort_entries(int64_t *entries, int64_t *spare, int64_t count) {
    if (count <= FEW) {
        memcpy(spare, entries, (size_t)count * sizeof *spare);
        for (int64_t i = 0; i < count; i++) {
            int64_t place = 0;
            for (int64_t j = 0; j < count; j++) place += spare[j] > spare[i];
            entries[place] = spare[i];
        }
        return;
    }
    uint32_t starts[DIGITS][BUCKETS] = {0};
    for (int64_t i = 0; i < count; i++)
        for (int digit = 0; digit < DIGITS; digit++) starts[digit][digit_of(entries[i], digit)]++;
    for (int digit = 0; digit < DIGITS; digit++) {
        for (uint32_t bucket = 0, total = 0; bucket < BUCKETS; bucket++) {
            total += starts[digit][bucket];
            starts[digit][bucket] = total - starts[digit][bucket];
        }
        const int64_t *source = digit % 2 ? spare : entries;
        int64_t *target = digit % 2 ? entries : spare;
        for (int64_t i = 0; i < count; i++)
            target[starts[digit][digit_of(source[i], digit)]++] = source[i];
    }
}

/* Leaves the best k first. Whenever the room is full, only those stay, and the bound rises. */
static void select_entries(Row row, int64_t *entries, int64_t room) {
    int64_t *spare = entries + room, count = 0;
    int32_t beaten = (int32_t)(max_of(bound_of(row, (Ints *)spare), INT32_MIN + 1) - 1);
    for (int64_t i = 0; i < row.width; i += LANES) {
        const Ints ranks = ranks_at(row, i);
        uint32_t lanes = lane_bits(ranks > beaten);
        if (!lanes) continue;
        for (; lanes; lanes &= lanes - 1)
            entries[count++] = entry_of(ranks[__builtin_ctz(lanes)], i + __builtin_ctz(lanes));
        if (count + LANES <= room) continue;
        sort_entries(entries, spare, count);
        count = row.k;
        beaten = (int32_t)(entries[count - 1] >> 32);
    }
    sort_entries(entries, spare, count);
    for (; count < row.k; count++) entries[count] = entry_of(0, 0); /* the caller changed the row */
}

static void select_range(const void *context, int64_t begin, int64_t end, int thread) {
    const Selection *job = context;
    const TopKArgs *args = job->args;
    int64_t *entries = scratch_of(job->run, args->scratch, thread);
    for (int64_t index = begin; index < end; index++) {
        Row row = {(const float *)at(job->run, args->input) + index * args->width, args->width,
                   args->k, args->takes_largest};
        float *values = (float *)at(job->run, args->values) + index * args->k;
        int64_t *positions = (int64_t *)at(job->run, args->positions) + index * args->k;
        select_entries(row, entries, args->scratch.size / 2 / (int64_t)sizeof *entries);
        for (int64_t i = 0; i < args->k; i++) {
            positions[i] = position_in(entries[i]);
            values[i] = row.numbers[positions[i]];
        }
    }
}

Status epkit_top_k(const TopKArgs *args, Run *run) {
    Selection job = {args, run};
    if (!args->k) return STATUS_OK;
    return run_ranges(run, args->rows, 100 + 0.15 * (double)args->width + 10 * (double)args->k,
                      select_range, &job);
}
