#include "abi/decoding.h"
#include "simd/vector.h"

typedef struct {
    const DecodePairsArgs *args;
    const Run *run;
} Decoding;

typedef float Pair __attribute__((vector_size(2 * sizeof(float)), aligned(4), may_alias));

static void decode_range(const void *context, int64_t begin, int64_t end, int thread) {
    const Decoding *job = context;
    const DecodePairsArgs args = *job->args;
    const uint8_t *codes = at(job->run, args.codes);
    const Pair *pairs = at(job->run, args.pairs);
    const float *peaks = at(job->run, args.peaks);
    Pair *output = at(job->run, args.output);
    (void)thread;
    for (int64_t block = begin; block < end; block++) {
        const int64_t last = min_of((block + 1) * args.block_bytes, args.bytes);
        const float peak = peaks[block];
#pragma GCC unroll 8
        for (int64_t i = block * args.block_bytes; i < last; i++)
            output[i] = pairs[codes[i]] * peak;
    }
}

Status epkit_decode_pairs(const DecodePairsArgs *args, Run *run) {
    Decoding job = {args, run};
    return run_ranges(run, ceil_div(args->bytes, args->block_bytes),
                      0.5 * (double)args->block_bytes, decode_range, &job);
}
