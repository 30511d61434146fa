/* Attention for a few queries, as a decoder asks it, over one segment of their keys. All the heads
 * of a group take turns on each block of keys or values, so that it comes from memory once. */
#include "kernels/attention_segments.h"
#include "kernels/row.h"
#include "simd/folding.h"
#include "simd/registers.h"

enum {
    SHARING_HEADS = QUERY_VECTORS == 4 ? 4 : 3, /* whose sums fit in the registers */
    BLOCK = 32,
    VALUE_VECTORS = 4,
    ROWS_AHEAD = 32,
    FEW_KEYS = 64, /* which are not worth fetching */
    LINE = 64,
    WHOLE_ROW = 1 << 16,
};

/* Rows that are fetched at an even pace. In bursts, memory and arithmetic would take turns. */
typedef struct {
    uintptr_t row, stride, bytes;
} Stream;

typedef struct {
    Stream now, then;
    int64_t left;        /* rows before `then` takes over */
    uint64_t owed, pace; /* in parts of WHOLE_ROW */
} Fetcher;

/* Some heads of one query, and their keys in the segment. */
typedef struct {
    Place place;
    int heads;
    Keys keys;
    float *scores; /* [heads][stride] */
    int64_t stride;
    Partial *partial; /* the first head's */
} Turn;

typedef struct {
    Place place;
    int64_t queries, sharing, stride, longest;
    const float *key, *value;
    Keys keys[FEW_QUERIES];
    Partial *partials[FEW_QUERIES];
    int64_t partial_stride; /* floats from one head to the next */
    Fetcher fetcher;
} Segment;

INLINE void fetch(Fetcher *fetcher) {
    const int64_t rows = (int64_t)((fetcher->owed += fetcher->pace) / WHOLE_ROW);
    if (!rows) return;
    fetcher->owed %= WHOLE_ROW;
    const Stream now = fetcher->now;
    /* Unrolled, this fetched a tenth less: the processor seems to learn from a single stride. */
    for (uintptr_t row = now.row, left = (uintptr_t)rows; left; left--, row += now.stride) {
        uintptr_t byte = 0;
        do __builtin_prefetch((const void *)(row + byte));
        while ((byte += LINE) < now.bytes);
    }
    fetcher->now.row += (uintptr_t)rows * now.stride;
    if ((fetcher->left -= rows) > 0) return;
    fetcher->now = fetcher->then;
    fetcher->left = INT64_MAX;
}

/* Only a hint, so the row may lie past the end. */
INLINE Stream stream_of(const float *matrix, int64_t stride, int64_t floats, int64_t row) {
    uintptr_t bytes = (uintptr_t)stride * sizeof(float);
    return (Stream){(uintptr_t)matrix + (uintptr_t)row * bytes, bytes,
                    (uintptr_t)floats * sizeof(float)};
}

INLINE void add_products_of_four(const float *query, int64_t head_stride,
                                 const float *const keys[4], int64_t k, int64_t count,
                                 Vector sums[][4], int heads) {
    Vector queries[SHARING_HEADS];
#pragma GCC unroll 4
    for (int h = 0; h < heads; h++, query += head_stride)
        queries[h] = count == LANES ? load_once(query + k) : load_some(query + k, count);
#pragma GCC unroll 4
    for (int i = 0; i < 4; i++) {
        Vector key = count == LANES ? load_once(keys[i] + k) : load_some(keys[i] + k, count);
#pragma GCC unroll 4
        for (int h = 0; h < heads; h++) sums[h][i] = multiply_add(queries[h], key, sums[h][i]);
    }
}

/* Stores the scaled products with `count` keys, at most LANES. `heads` is a constant. */
INLINE void score_fixed(Segment *segment, const Turn *turn, int64_t done, int64_t count,
                        int heads) {
    const AttentionArgs *args = turn->place.args;
    const int64_t depth = args->depth, stride = args->key.row;
    const float *query = row_of(&turn->place, &args->query, 0, 0);
    const float *first = segment->key + (turn->keys.first + done) * stride;
    Vector folded[SHARING_HEADS][LANES / 4];
#pragma GCC unroll 1
    for (int four = 0; four < LANES / 4; four++) {
        Vector sums[SHARING_HEADS][4] = {0};
        const float *keys[4];
        for (int i = 0; i < 4; i++)
            keys[i] =
                first + (count == LANES ? 4 * four + i : min_of(4 * four + i, count - 1)) * stride;
        fetch(&segment->fetcher);
        int64_t k = 4 * four < count ? 0 : depth;
        for (; k + LANES <= depth; k += LANES)
            add_products_of_four(query, args->query.head, keys, k, LANES, sums, heads);
        if (k < depth)
            add_products_of_four(query, args->query.head, keys, k, depth - k, sums, heads);
#pragma GCC unroll 4
        for (int h = 0; h < heads; h++) folded[h][four] = fold_four(sums[h]);
    }
    for (int h = 0; h < heads; h++)
        store(turn->scores + h * turn->stride + done,
              sums_of_folded(folded[h]) * (float)args->scale);
}

INLINE void score_some(Segment *segment, const Turn *turn, int64_t done, int64_t count, int heads) {
    for (; count >= LANES; count -= LANES, done += LANES)
        score_fixed(segment, turn, done, LANES, heads);
    if (count) score_fixed(segment, turn, done, count, heads);
}

static void score_block(Segment *segment, const Turn *turn, int64_t done, int64_t count) {
    if (turn->heads == SHARING_HEADS) score_some(segment, turn, done, count, SHARING_HEADS);
    else if (turn->heads == 1) score_some(segment, turn, done, count, 1);
    else if (turn->heads == 2) score_some(segment, turn, done, count, 2);
    else score_some(segment, turn, done, count, 3);
}

static void apply_masks(const Place *place, int64_t head, Keys keys, float *row) {
    const AttentionArgs *args = place->args;
    for (int64_t key = keys.first; key < keys.stop; key += LANES, row += LANES) {
        int64_t count = min_of(LANES, keys.stop - key);
        Vector scores = args->softcap > 0 ? capped(args, load(row)) : load(row);
        if (is_present(args->keep.data))
            scores =
                choose(load_unkept(place, head, 0, key, count), splat((float)args->fill), scores);
        if (is_present(args->bias.data))
            scores = biased(args, scores, load_bias(place, head, 0, key, count));
        store(row, scores);
    }
}

/* Turns scores into weights, and begins the partial results. */
static void exponentiate(Segment *segment, int64_t query) {
    const AttentionArgs *args = segment->place.args;
    const Keys keys = segment->keys[query];
    Place place = segment->place;
    place.query += query;
    for (int64_t head = 0; head < args->group; head++) {
        float *scores = place.scratch + (query * args->group + head) * segment->stride;
        Partial *partial =
            (Partial *)((float *)segment->partials[query] + head * segment->partial_stride);
        if (args->softcap > 0 || is_present(args->keep.data) || is_present(args->bias.data))
            apply_masks(&place, head, keys, scores);
        partial->peak = row_peak(scores, keys.stop - keys.first);
        partial->total = row_exponentials(scores, scores, keys.stop - keys.first,
                                          finite_peak(splat(partial->peak))[0]);
        for (int64_t i = 0; i < args->width; i += LANES) store(partial->sums + i, splat(0.0f));
    }
}

/* Adds weighted values to some vectors of each head's sums, each vector of `floats` lanes. */
INLINE void weigh_columns(Segment *segment, const Turn *turn, int64_t done, int64_t count,
                          int64_t column, int64_t floats, int vectors, int heads) {
    const int64_t stride = turn->place.args->value.row;
    const float *value = segment->value + (turn->keys.first + done) * stride + column;
    const float *weights = turn->scores + done;
    Vector sums[SHARING_HEADS][VALUE_VECTORS] = {0};
    for (int64_t key = 0; key < count; key++, value += stride) {
        if (key % 4 == 0) fetch(&segment->fetcher);
#pragma GCC unroll 4
        for (int v = 0; v < vectors; v++) {
            Vector part = vectors > 1 ? load_once(value + v * LANES) : load_some(value, floats);
#pragma GCC unroll 4
            for (int h = 0; h < heads; h++)
                sums[h][v] = multiply_add(splat(weights[h * turn->stride + key]), part, sums[h][v]);
        }
    }
#pragma GCC unroll 4
    for (int h = 0; h < heads; h++) {
        float *target = turn->partial->sums + h * segment->partial_stride + column;
#pragma GCC unroll 4
        for (int v = 0; v < vectors; v++)
            store(target + v * LANES, load(target + v * LANES) + sums[h][v]);
    }
}

INLINE void weigh_fixed(Segment *segment, const Turn *turn, int64_t done, int64_t count,
                        int heads) {
    int64_t width = turn->place.args->width, i = 0;
    for (; i + VALUE_VECTORS * LANES <= width; i += VALUE_VECTORS * LANES)
        weigh_columns(segment, turn, done, count, i, LANES, VALUE_VECTORS, heads);
    for (; i < width; i += LANES)
        weigh_columns(segment, turn, done, count, i, min_of(LANES, width - i), 1, heads);
}

static void weigh_block(Segment *segment, const Turn *turn, int64_t done, int64_t count) {
    if (turn->heads == SHARING_HEADS) weigh_fixed(segment, turn, done, count, SHARING_HEADS);
    else if (turn->heads == 1) weigh_fixed(segment, turn, done, count, 1);
    else if (turn->heads == 2) weigh_fixed(segment, turn, done, count, 2);
    else weigh_fixed(segment, turn, done, count, 3);
}

typedef void (*BlockStep)(Segment *segment, const Turn *turn, int64_t done, int64_t count);

/* Each turn passes over a block `passes` times, and fetches at every fourth row. */
INLINE void take_turns(Segment *segment, BlockStep step, int64_t passes) {
    const int64_t group = segment->place.args->group, sharing = segment->sharing;
    passes *= segment->queries * ceil_div(group, sharing);
    if (segment->place.args->keys > FEW_KEYS)
        segment->fetcher.pace = (uint64_t)(4 * WHOLE_ROW / max_of(passes, 1));
    for (int64_t done = 0; done < segment->longest; done += BLOCK) {
        for (int64_t query = 0; query < segment->queries; query++) {
            Turn turn = {segment->place, .keys = segment->keys[query], .stride = segment->stride};
            int64_t count = min_of(BLOCK, turn.keys.stop - turn.keys.first - done);
            turn.place.query += query;
            for (int64_t head = 0; head < group && count > 0; head += sharing) {
                turn.place.head = segment->place.head + head;
                turn.heads = (int)min_of(sharing, group - head);
                turn.scores = turn.place.scratch + (query * group + head) * turn.stride;
                turn.partial =
                    (Partial *)((float *)segment->partials[query] + head * segment->partial_stride);
                step(segment, &turn, done, count);
            }
        }
    }
}

void attend_narrow(const Place *place, int64_t queries, int64_t index) {
    const AttentionArgs *args = place->args;
    Segment segment = {.place = *place,
                       .queries = queries,
                       .sharing = even_part(args->group, SHARING_HEADS),
                       .key = shared_matrix(place, &args->key),
                       .value = shared_matrix(place, &args->value),
                       .partial_stride = partial_floats(args) * partials_of_head(args)};
    for (int64_t query = 0; query < queries; query++) {
        Keys keys = segment.keys[query] = segment_of(keys_seen(place, query), index);
        segment.partials[query] = partial_of(place, 0, query, index);
        segment.longest = max_of(segment.longest, keys.stop - keys.first);
    }
    if (!segment.longest) return;
    segment.stride = round_up(segment.longest, LANES);
    const int64_t first = segment.keys[queries - 1].first, vectors = args->width / LANES;
    const Stream values = stream_of(segment.value, args->value.row, args->width, first);
    /* The next segment's keys follow the values, since the same thread is likely to take it. */
    segment.fetcher =
        (Fetcher){stream_of(segment.key, args->key.row, args->depth, first), values,
                  segment.longest, args->keys > FEW_KEYS ? ROWS_AHEAD * WHOLE_ROW : 0, 0};
    take_turns(&segment, score_block, 1);
    for (int64_t query = 0; query < queries; query++) exponentiate(&segment, query);
    int64_t ahead = min_of(ROWS_AHEAD, segment.longest);
    segment.fetcher =
        (Fetcher){stream_of(segment.value, args->value.row, args->width, first + ahead),
                  stream_of(segment.key, args->key.row, args->depth, first + segment.longest),
                  segment.longest - ahead, 0, 0};
    take_turns(&segment, weigh_block,
               vectors / VALUE_VECTORS + vectors % VALUE_VECTORS + (args->width % LANES > 0));
}
