#include "abi/integers.h"
#include "simd/bytes.h"

enum { BLOCK = 1024 };

typedef struct {
    const uint8_t *table, *input;
    uint8_t *output;
    int64_t count;
} Lookup;

static void look_up_range(const void *context, int64_t begin, int64_t end, int thread) {
    const Lookup *job = context;
    int64_t start = begin * BLOCK;
    (void)thread;
    look_up_bytes(job->table, job->input + start, job->output + start,
                  min_of(end * BLOCK, job->count) - start);
}

Status epkit_lookup(const LookupArgs *args, Run *run) {
    Lookup job = {at(run, args->table), at(run, args->input), at(run, args->output), args->count};
    return run_ranges(run, ceil_div(args->count, BLOCK), 150, look_up_range, &job);
}
