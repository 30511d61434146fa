/* Four spans are rounded together, so that they share the work across lanes and the divisions. */
#include "kernels/block_spans.h"

#include "simd/bytes.h"
#include "simd/folding.h"

enum { SPAN_VECTORS = LONGEST_SPAN / LANES };

typedef struct {
    const BlockMatMulArgs *args;
    const Run *run;
} Rounding;

INLINE Vector peaks_across_lanes(const float *x) {
    Vector peaks = magnitude(load(x));
    for (int v = 1; v < SPAN_VECTORS; v++)
        peaks = larger_magnitude(peaks, magnitude(load(x + v * LANES)));
    return peaks;
}

/* Returns lanes that add up to the sum of the levels. */
INLINE Vector store_levels(const float *x, float inverse, int8_t *levels) {
    Vector sums = splat(0.0f);
    for (int v = 0; v < SPAN_VECTORS; v += 2) {
        Vector a = load(x + v * LANES) * inverse, b = load(x + (v + 1) * LANES) * inverse;
        store_bytes_of_two(levels + v * LANES, nearest_low_bits(a), nearest_low_bits(b));
        sums += nearest_whole(a) + nearest_whole(b);
    }
    return sums;
}

/* Rounds `count` whole spans, at most four. A NaN reaches the scale of its own. */
INLINE void quantize_four(const float *x, int count, float middle, Span *spans) {
    Vector each[4] = {0};
#pragma GCC unroll 4
    for (int i = 0; i < 4; i++)
        if (i < count) each[i] = peaks_across_lanes(x + i * LONGEST_SPAN);
    const Vector peaks = largest_magnitudes_of_four(each), scales = peaks / 127.0f;
    const Vector inverses = choose(peaks > 0x1p-120f, 127.0f / peaks, splat(0.0f));
#pragma GCC unroll 4
    for (int i = 0; i < 4; i++)
        if (i < count)
            each[i] = store_levels(x + i * LONGEST_SPAN, inverses[i], spans[i * SPAN_ROWS].levels);
    Vector sums = sums_of_four(each);
    sums = choose(sums == sums, sums, splat(0.0f));
    const Ints centrings = __builtin_convertvector(sums * -middle, Ints);
    sums *= scales;
#pragma GCC unroll 4
    for (int i = 0; i < 4; i++) {
        if (i >= count) break;
        Span *span = spans + i * SPAN_ROWS;
        span->scale = scales[i], span->centring = centrings[i], span->sum = sums[i];
    }
}

/* The same for `length` floats, which are four spans of any size at most. */
static void quantize_padded(const float *x, int64_t length, int64_t span, float middle,
                            Span *spans) {
    float padded[4 * LONGEST_SPAN];
    int count = 0;
    for (int64_t k = 0; k < length; k += span, count++) {
        for (int64_t i = 0; i < LONGEST_SPAN; i += LANES) {
            int64_t rest = min_of(span, length - k) - i;
            store(padded + count * LONGEST_SPAN + i,
                  rest > 0 ? load_some(x + k + i, min_of(rest, LANES)) : splat(0.0f));
        }
    }
    quantize_four(padded, count, middle, spans);
}

static void quantize_range(const void *context, int64_t begin, int64_t end, int thread) {
    const Rounding *job = context;
    const BlockMatMulArgs *args = job->args;
    const int64_t depth = args->depth, span = args->span, count = ceil_div(depth, span);
    const float middle = (float)(1 << (args->matrix.bits - 1));
    (void)thread;
    for (int64_t row = begin; row < end; row++) {
        const float *left = (const float *)at(job->run, args->left) + row * args->left_stride;
        Span *spans = spans_of(at(job->run, args->quantized), count, row);
        for (int64_t k = 0; k < depth; k += 4 * span, spans += 4 * SPAN_ROWS) {
            int64_t length = min_of(4 * span, depth - k);
            if (length == 4 * LONGEST_SPAN) quantize_four(left + k, 4, middle, spans);
            else quantize_padded(left + k, length, span, middle, spans);
        }
    }
}

Status quantize_spans(const BlockMatMulArgs *args, Run *run) {
    Rounding job = {args, run};
    return run_ranges(run, args->rows, 3.0 * (double)ceil_div(args->depth, args->span),
                      quantize_range, &job);
}
