#include "kernels/attention_segments.h"

#include "kernels/row.h"

static void merge_row(const Place *place, int64_t head, int64_t query, int64_t segments) {
    const AttentionArgs *args = place->args;
    const float *sums[MAX_SEGMENTS];
    float weights[MAX_SEGMENTS + 1], totals[MAX_SEGMENTS];
    for (int64_t s = 0; s < segments; s++) {
        const Partial *partial = partial_of(place, head, query, s);
        weights[s] = partial->peak, totals[s] = partial->total, sums[s] = partial->sums;
    }
    float peak = weights[segments] = sink_of(place, head);
    for (int64_t s = 0; s < segments; s++) peak = weights[s] > peak ? weights[s] : peak;
    row_exponentials(weights, weights, segments + 1, finite_peak(splat(peak))[0]);
    float total = weights[segments], *output = row_of(place, &args->output, head, query);
    for (int64_t s = 0; s < segments; s++) total += weights[s] * totals[s];
    if (!(total > 0.0f)) {
        mend_row(place, total, output);
        return;
    }
    for (int64_t i = 0; i < args->width; i += LANES) {
        Vector sum = splat(0.0f);
        for (int64_t s = 0; s < segments; s++)
            sum = multiply_add(splat(weights[s]), load(sums[s] + i), sum);
        store_some(output + i, sum * (1.0f / total), min_of(LANES, args->width - i));
    }
}

void merge_segments(const Place *place, int64_t queries) {
    for (int64_t query = 0; query < queries; query++) {
        Keys seen = keys_seen(place, query);
        for (int64_t head = 0; head < place->args->group; head++)
            merge_row(place, head, query, segments_for(seen.stop - seen.first));
    }
}
