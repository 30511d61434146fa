/* The Threefry cipher turns a counter into bits, and Box and Muller's method those into floats. */
#include "abi/noise.h"

#include "runtime/system.h"
#include "simd/bytes.h"

typedef struct {
    const NormalNoiseArgs *args;
    float *output;
    uint32_t keys[3];
} Noise;

/* Threefry-2x32 with 20 rounds, of Salmon and others (2011). */
INLINE void encipher(const uint32_t keys[3], Bits *a, Bits *b) {
    static const int turns[8] = {13, 15, 26, 6, 17, 29, 16, 24};
#pragma GCC unroll 8
    for (uint32_t group = 0; group <= 5; group++) {
        *a += keys[group % 3];
        *b += keys[(group + 1) % 3] + group;
#pragma GCC unroll 4
        for (int round = 0; round < 4 && group < 5; round++) {
            int turn = turns[group % 2 * 4 + round];
            *a += *b;
            *b = (*b << turn | *b >> (32 - turn)) ^ *a;
        }
    }
}

/* Above 0, and up to 1. */
INLINE Vector uniform(Bits bits) { return (as_floats((Ints)(bits >> 1)) + 0.5f) * 0x1p-31f; }

static void draw_range(const void *context, int64_t begin, int64_t end, int thread) {
    const Noise *noise = context;
    const NormalNoiseArgs args = *noise->args;
    (void)thread;
    for (int64_t first = begin * LANES; first < end * LANES; first += LANES) {
        Bits a = (Bits)lane_numbers() + (uint32_t)first, b = (Bits){0} + (uint32_t)(first >> 32);
        encipher(noise->keys, &a, &b);
        Vector radius = square_root(-2.0f * logarithm(uniform(a)));
        Vector x = radius * sine_bounded(6.28318531f * uniform(b), false);
        store_some(noise->output + first, x * (float)args.scale + (float)args.mean,
                   min_of(LANES, args.count - first));
    }
}

Status epkit_normal_noise(const NormalNoiseArgs *args, Run *run) {
    uint64_t key = random_key();
    Noise noise = {args, at(run, args->output), {(uint32_t)key, (uint32_t)(key >> 32)}};
    noise.keys[2] = noise.keys[0] ^ noise.keys[1] ^ 0x1BD11BDA;
    return run_ranges(run, ceil_div(args->count, LANES), 20, draw_range, &noise);
}
