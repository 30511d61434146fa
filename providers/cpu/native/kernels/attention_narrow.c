/* Attention for one query, as a decoder asks it. Heads that share keys take turns on each block of
 * them, so that it comes from memory once. */
#include "kernels/attention.h"
#include "kernels/row.h"

enum {
    VALUE_BLOCK = 16,
    VALUE_VECTORS = 4,
    KEYS_AHEAD = 16,
    LONG_CACHE = 512,
    FLOATS_IN_A_LINE = 16,
};

/* The products of the query with `count` keys, at most LANES. */
INLINE Vector dot_keys(const float *query, const float *key, int64_t stride, int64_t depth,
                       int64_t count) {
    Vector sums[LANES];
#pragma GCC unroll 4
    for (int first = 0; first < LANES; first += 4) {
        const float *rows[4];
        Vector four[4] = {0};
        for (int i = 0; i < 4; i++) rows[i] = key + min_of(first + i, count - 1) * stride;
        int64_t k = 0;
        for (; k + LANES <= depth; k += LANES)
            for (int i = 0; i < 4; i++)
                four[i] = multiply_add(load(query + k), load(rows[i] + k), four[i]);
        if (k < depth)
            for (int i = 0; i < 4; i++)
                four[i] += load_some(query + k, depth - k) * load_some(rows[i] + k, depth - k);
        for (int i = 0; i < 4; i++) sums[first + i] = four[i];
    }
#pragma GCC unroll 4
    for (int half = LANES / 2; half > 0; half /= 2) {
#pragma GCC unroll 8
        for (int i = 0; i < half; i++)
            sums[i] = zip_low(sums[i], sums[i + half]) + zip_high(sums[i], sums[i + half]);
    }
    return sums[0];
}

static Vector score_keys(const Place *place, int64_t head, const float *keys, int64_t key,
                         int64_t count) {
    const AttentionArgs *args = place->args;
    Vector scores = dot_keys(row_of(place, &args->query, head, 0), keys + key * args->key.row,
                             args->key.row, args->depth, count);
    scores *= (float)args->scale;
    if (args->softcap > 0) scores = capped(args, scores);
    if (is_present(args->keep.data))
        scores = choose(load_unkept(place, head, 0, key, count), splat((float)args->fill), scores);
    if (is_present(args->bias.data))
        scores = biased(args, scores, load_bias(place, head, 0, key, count));
    return scores;
}

/* Adds weighted values to some vectors of the output, the last of `count` floats. */
INLINE void add_columns(const float *weights, const float *value, int64_t stride, int64_t keys,
                        float *output, int vectors, int64_t count) {
    Vector sums[VALUE_VECTORS] = {0};
    for (int64_t key = 0; key < keys; key++, value += stride)
        for (int v = 0; v < vectors; v++)
            sums[v] =
                multiply_add(splat(weights[key]), load_some(value + v * LANES, count), sums[v]);
    for (int v = 0; v < vectors; v++)
        store_some(output + v * LANES, load_some(output + v * LANES, count) + sums[v], count);
}

static void add_values(const float *weights, const float *value, int64_t stride, int64_t keys,
                       int64_t width, float *output) {
    int64_t i = 0;
    for (; i + VALUE_VECTORS * LANES <= width; i += VALUE_VECTORS * LANES)
        add_columns(weights, value + i, stride, keys, output + i, VALUE_VECTORS, LANES);
    for (; i < width; i += LANES)
        add_columns(weights, value + i, stride, keys, output + i, 1, min_of(LANES, width - i));
}

/* Turns scores into weights, and returns their sum with the sink's. */
static float exponentiate(float *scores, int64_t keys, float sink) {
    Vector peak = finite_peak(at_least(splat(row_peak(scores, keys)), splat(sink)));
    return row_exponentials(scores, scores, keys, peak[0]) + exp_bounded(sink - peak)[0];
}

/* Fetches the `count` rows that are due soon after `row`. A short cache is near already. */
INLINE void prefetch_ahead(const float *matrix, int64_t stride, int64_t width, int64_t row,
                           int64_t count, int64_t rows) {
    if (rows < LONG_CACHE) return;
    for (int64_t r = row + KEYS_AHEAD; r < min_of(row + KEYS_AHEAD + count, rows); r++)
        for (int64_t i = 0; i < width; i += FLOATS_IN_A_LINE)
            __builtin_prefetch(matrix + r * stride + i, 0, 2);
}

void attend_narrow(const Place *place, int64_t heads) {
    const AttentionArgs *args = place->args;
    const Keys seen = keys_seen(place, 0);
    const int64_t keys = seen.stop - seen.first, stride = round_up(keys, LANES);
    const float *key = shared_matrix(place, &args->key);
    const float *value = shared_matrix(place, &args->value) + seen.first * args->value.row;
    float *scores = place->scratch, totals[SHARING_HEADS];
    for (int64_t i = 0; i < keys; i += LANES) {
        prefetch_ahead(key + seen.first * args->key.row, args->key.row, args->depth, i, LANES,
                       keys);
        for (int64_t head = 0; head < heads; head++)
            store(scores + head * stride + i,
                  score_keys(place, head, key, seen.first + i, min_of(LANES, keys - i)));
    }
    for (int64_t head = 0; head < heads; head++) {
        totals[head] = exponentiate(scores + head * stride, keys, sink_of(place, head));
        memset(row_of(place, &args->output, head, 0), 0, (size_t)args->width * sizeof(float));
    }
    for (int64_t i = 0; i < keys; i += VALUE_BLOCK) {
        prefetch_ahead(value, args->value.row, args->width, i, VALUE_BLOCK, keys);
        for (int64_t head = 0; head < heads; head++)
            add_values(scores + head * stride + i, value + i * args->value.row, args->value.row,
                       min_of(VALUE_BLOCK, keys - i), args->width,
                       row_of(place, &args->output, head, 0));
    }
    for (int64_t head = 0; head < heads; head++) {
        float *output = row_of(place, &args->output, head, 0);
        if (totals[head] > 0.0f)
            row_affine(output, output, args->width, 0.0f, 1.0f / totals[head], 0.0f);
        else mend_row(place, totals[head], output);
    }
}
