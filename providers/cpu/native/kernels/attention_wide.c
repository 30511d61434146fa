/* Attention with a query in each lane. Scores and results are held transposed, so keys and values
 * are read in place and the softmax needs no sum across lanes. Keys come a block at a time, and
 * what was summed is rescaled whenever a block raises the peak. */
#include "kernels/attention.h"
#include "kernels/row.h"

enum {
    KEY_BLOCK = LANES == 16 ? 48 : 96,
    HEIGHT = 6,
    CROWDED_STRIDE = 256,
};

/* Each array of vectors is rows of `vectors` vectors. */
typedef struct {
    Place place;
    int64_t queries;
    int vectors;
    const float *key, *value;
    float *block;   /* room for a copy of one block of values */
    Vector *query;  /* [depth], scaled */
    Vector *result; /* [width] */
    Vector *scores; /* [KEY_BLOCK] */
    Vector peaks[QUERY_VECTORS], totals[QUERY_VECTORS], rescale[QUERY_VECTORS];
} Panel;

/* Rows that are soon needed. Keys and values seldom stay near from one panel to the next. */
typedef struct {
    uintptr_t first, stride, bytes;
    int64_t rows;
} Fetch;

INLINE Fetch rows_to_fetch(const float *matrix, const Matrices *layout, int64_t floats,
                           int64_t first, int64_t rows) {
    const uintptr_t stride = (uintptr_t)layout->row * sizeof(float);
    return (Fetch){(uintptr_t)matrix + (uintptr_t)first * stride, stride,
                   (uintptr_t)floats * sizeof(float), layout->column == 1 ? rows : 0};
}

INLINE void fetch_rows(Fetch *fetch, int64_t rows) {
    for (; rows && fetch->rows; rows--, fetch->rows--, fetch->first += fetch->stride)
        for (uintptr_t byte = 0; byte < fetch->bytes; byte += 64)
            __builtin_prefetch((const void *)(fetch->first + byte));
}

/* target[row] = target[row] * rescale + the sum over k of left[row, k] * right[k]. */
typedef struct {
    const float *left;
    int64_t row_stride, k_stride;
    int64_t rows, depth;
    const Vector *right;
    const Vector *rescale; /* null if the target holds nothing yet */
    Vector *target;
    Fetch next;
} Transposed;

INLINE void multiply_fixed(const Transposed *product, int64_t row, int height, int vectors) {
    Vector sums[HEIGHT][QUERY_VECTORS] = {0}, *target = product->target + row * vectors;
    const int64_t row_stride = product->row_stride, k_stride = product->k_stride;
    const float *left = product->left + row * row_stride;
    const Vector *right = product->right;
#pragma GCC unroll 2
    for (int64_t k = product->depth; k > 0; k--, left += k_stride, right += vectors) {
#pragma GCC unroll 8
        for (int r = 0; r < height; r++) {
            Vector element = splat(left[r * row_stride]);
#pragma GCC unroll 4
            for (int v = 0; v < vectors; v++)
                sums[r][v] = multiply_add(element, right[v], sums[r][v]);
        }
    }
    const Vector *rescale = product->rescale;
#pragma GCC unroll 8
    for (int r = 0; r < height; r++, target += vectors) {
#pragma GCC unroll 4
        for (int v = 0; v < vectors; v++)
            target[v] = rescale ? multiply_add(target[v], rescale[v], sums[r][v]) : sums[r][v];
    }
}

INLINE void multiply_all_rows(const Transposed *product, int vectors) {
    int64_t row = 0, rows = product->rows;
    Fetch next = product->next;
    const int64_t pace = (uint32_t)next.rows / (uint32_t)(rows / HEIGHT + 1) + 1;
    for (; row + HEIGHT <= rows && rows - row != 8; row += HEIGHT) {
        fetch_rows(&next, pace);
        multiply_fixed(product, row, HEIGHT, vectors);
    }
    fetch_rows(&next, next.rows);
    for (; row + 4 <= rows; row += 4) multiply_fixed(product, row, 4, vectors);
    for (; row < rows; row++) multiply_fixed(product, row, 1, vectors);
}

static void multiply(const Transposed *product, int vectors) {
    if (vectors == QUERY_VECTORS) multiply_all_rows(product, QUERY_VECTORS);
    else if (vectors == 1) multiply_all_rows(product, 1);
    else if (QUERY_VECTORS > 2 && vectors == 2) multiply_all_rows(product, 2);
    else if (QUERY_VECTORS > 3) multiply_all_rows(product, 3);
}

static void transpose_square(Vector square[LANES]) { transpose(square); }

/* Spare lanes repeat the last query, so they need no care of their own. */
INLINE int64_t query_in(const Panel *panel, int v, int lane) {
    return min_of(v * LANES + lane, panel->queries - 1);
}

static void load_queries(Panel *panel) {
    const AttentionArgs *args = panel->place.args;
    const float *first = row_of(&panel->place, &args->query, 0, 0), scale = (float)args->scale;
    for (int v = 0; v < panel->vectors; v++) {
        for (int64_t k = 0; k < args->depth; k += LANES) {
            int64_t count = min_of(LANES, args->depth - k);
            Vector square[LANES];
            for (int lane = 0; lane < LANES; lane++)
                square[lane] =
                    load_some(first + query_in(panel, v, lane) * args->query.row + k, count);
            transpose_square(square);
            for (int i = 0; i < count; i++)
                panel->query[(k + i) * panel->vectors + v] = square[i] * scale;
        }
    }
}

/* A mask for `count` keys and one vector of queries, a key to each row. Most of a mask does
 * nothing: if these bits are all 0, it returns false and leaves the square unfinished. */
INLINE bool load_mask(const Panel *panel, bool is_bias, int v, int64_t key, int64_t count,
                      Vector square[LANES]) {
    const Place *place = &panel->place;
    int rows = (is_bias ? place->args->bias.row : place->args->keep.row) ? LANES : 1;
    Bits any = {0};
    for (int lane = 0; lane < rows; lane++) {
        int64_t query = query_in(panel, v, lane);
        square[lane] = is_bias ? load_bias(place, 0, query, key, count)
                               : (Vector)load_unkept(place, 0, query, key, count);
        any |= (Bits)square[lane];
    }
    if (!any_lane(any << 1 != 0)) return false;
    if (rows > 1) transpose_square(square);
    else
        for (int i = LANES - 1; i >= 0; i--) square[i] = (Vector)(((Bits)square[0])[i] + (Bits){0});
    return true;
}

/* To the block that starts at `first`, from its key `start` on. */
static void apply_masks(Panel *panel, int64_t first, int64_t start, int64_t keys) {
    const AttentionArgs *args = panel->place.args;
    const int vectors = panel->vectors;
    for (int v = 0; v < vectors; v++) {
        for (int64_t key = start; key < keys; key += LANES) {
            int64_t count = min_of(LANES, keys - key);
            Vector square[LANES], *scores = panel->scores + key * vectors + v;
            if (is_present(args->keep.data) &&
                load_mask(panel, false, v, first + key, count, square))
                for (int i = 0; i < count; i++)
                    scores[i * vectors] =
                        choose((Ints)square[i], splat((float)args->fill), scores[i * vectors]);
            if (is_present(args->bias.data) &&
                load_mask(panel, true, v, first + key, count, square))
                for (int i = 0; i < count; i++)
                    scores[i * vectors] = biased(args, scores[i * vectors], square[i]);
        }
    }
}

static void hide_out_of_reach(Panel *panel, int64_t first, int64_t keys) {
    for (int v = 0; v < panel->vectors; v++) {
        Ints low = {0}, high = {0};
        for (int lane = 0; lane < LANES; lane++) {
            Keys seen = keys_seen(&panel->place, query_in(panel, v, lane));
            low[lane] = (int32_t)min_of(max_of(seen.first - first, 0), keys);
            high[lane] = (int32_t)min_of(max_of(seen.stop - first, 0), keys);
        }
        Vector *scores = panel->scores + v;
        for (int32_t key = 0; key < keys; key++, scores += panel->vectors)
            *scores = choose((low <= key) & (high > key), *scores, splat(-INFINITY));
    }
}

/* e^x, for x up to 0. Rounding the exponent errs only where the weight is too small to matter. */
INLINE Vector weight_of(Vector x) { return exp_base_two(x * (float)M_LOG2E); }

/* Turns the block's scores into weights, and notes how the earlier sums must shrink. */
INLINE void exponentiate_fixed(Panel *panel, int64_t keys, int vectors) {
    Vector *const scores = panel->scores, *const end = scores + keys * vectors;
    Vector peaks[QUERY_VECTORS], shifts[QUERY_VECTORS], totals[QUERY_VECTORS] = {0};
    for (int v = 0; v < vectors; v++) peaks[v] = panel->peaks[v];
#pragma GCC unroll 2
    for (const Vector *row = scores; row < end; row += vectors)
        for (int v = 0; v < vectors; v++) peaks[v] = at_least(peaks[v], row[v]);
    for (int v = 0; v < vectors; v++) shifts[v] = finite_peak(peaks[v]);
    for (Vector *row = scores; row < end; row += vectors) {
#pragma GCC unroll 4
        for (int v = 0; v < vectors; v++) totals[v] += row[v] = weight_of(row[v] - shifts[v]);
    }
    for (int v = 0; v < vectors; v++) {
        panel->rescale[v] = weight_of(panel->peaks[v] - shifts[v]);
        panel->totals[v] = multiply_add(panel->totals[v], panel->rescale[v], totals[v]);
        panel->peaks[v] = peaks[v];
    }
}

static void exponentiate(Panel *panel, int64_t keys) {
    if (panel->vectors == QUERY_VECTORS) exponentiate_fixed(panel, keys, QUERY_VECTORS);
    else if (panel->vectors == 1) exponentiate_fixed(panel, keys, 1);
    else if (QUERY_VECTORS > 2 && panel->vectors == 2) exponentiate_fixed(panel, keys, 2);
    else if (QUERY_VECTORS > 3) exponentiate_fixed(panel, keys, 3);
}

static void store_results(const Panel *panel) {
    const AttentionArgs *args = panel->place.args;
    for (int v = 0; v < panel->vectors; v++) {
        int64_t rows = min_of(LANES, panel->queries - v * LANES);
        float *output = row_of(&panel->place, &args->output, 0, v * LANES);
        Vector factor = 1.0f / panel->totals[v];
        for (int64_t column = 0; column < args->width; column += LANES) {
            int64_t count = min_of(LANES, args->width - column);
            Vector square[LANES];
            for (int i = 0; i < LANES; i++)
                square[i] =
                    panel->result[(column + min_of(i, count - 1)) * panel->vectors + v] * factor;
            transpose_square(square);
            for (int r = 0; r < rows; r++)
                store_some(output + r * args->output.row + column, square[r], count);
        }
        for (int r = 0; r < rows; r++)
            if (!(panel->totals[v][r] > 0.0f))
                mend_row(&panel->place, panel->totals[v][r], output + r * args->output.row);
    }
}

static void score_block(Panel *panel, int64_t first, int64_t keys) {
    const AttentionArgs *args = panel->place.args;
    Transposed product = {.left = panel->key + first * args->key.row,
                          .row_stride = args->key.row,
                          .k_stride = args->key.column,
                          .rows = keys,
                          .depth = args->depth,
                          .right = panel->query,
                          .target = panel->scores,
                          .next =
                              rows_to_fetch(panel->value, &args->value, args->width, first, keys)};
    multiply(&product, panel->vectors);
    if (args->softcap > 0)
        for (int64_t i = 0; i < keys * panel->vectors; i++)
            panel->scores[i] = capped(args, panel->scores[i]);
}

/* `later` keys follow the block. */
static void weigh_block(Panel *panel, int64_t first, int64_t keys, int64_t later) {
    const AttentionArgs *args = panel->place.args;
    Transposed product = {.left = panel->value + first * args->value.row,
                          .row_stride = args->value.column,
                          .k_stride = args->value.row,
                          .rows = args->width,
                          .depth = keys,
                          .right = panel->scores,
                          .rescale = panel->rescale,
                          .target = panel->result,
                          .next = rows_to_fetch(panel->key, &args->key, args->depth, first + keys,
                                                min_of(KEY_BLOCK, later))};
    /* Rows at such a stride push each other out of the nearest cache, and each is read often. */
    if (args->value.column == 1 && args->value.row % CROWDED_STRIDE == 0) {
        for (int64_t key = 0; key < keys; key++)
            row_affine(product.left + key * product.k_stride, panel->block + key * args->width,
                       args->width, 0.0f, 1.0f, 0.0f);
        product.left = panel->block;
        product.k_stride = args->width;
    }
    multiply(&product, panel->vectors);
}

/* `clear` keys need no mask. */
static void add_keys(Panel *panel, int64_t first, int64_t stop, int64_t clear) {
    Keys earliest = keys_seen(&panel->place, 0);
    Keys latest = keys_seen(&panel->place, panel->queries - 1);
    for (int64_t key = first, keys; key < stop; key += keys) {
        /* The last two blocks share what is left, since a short one is slow. */
        keys = stop - key <= KEY_BLOCK ? stop - key
                                       : min_of(KEY_BLOCK, round_up((stop - key) / 2, HEIGHT));
        score_block(panel, key, keys);
        int64_t unmasked = min_of(max_of(clear - key, 0), keys);
        if (unmasked < keys) apply_masks(panel, key, unmasked, keys);
        if (key < latest.first || key + keys > earliest.stop) hide_out_of_reach(panel, key, keys);
        exponentiate(panel, keys);
        weigh_block(panel, key, keys, stop - key - keys);
    }
}

/* What holds for the mask rows of all the panel's queries. */
static MaskRow survey_of(const Panel *panel) {
    const AttentionArgs *args = panel->place.args;
    const int64_t *words = at(panel->place.run, args->survey.data);
    const bool has_mask = is_present(args->keep.data) || is_present(args->bias.data);
    if (!words) return (MaskRow){has_mask ? 0 : args->keys, args->keys};
    MaskRow all = {args->keys, 0};
    for (int64_t query = 0; query < (args->survey.row ? panel->queries : 1); query++) {
        const MaskRow *row =
            (const MaskRow *)(words + offset_of(&panel->place, &args->survey, 0, query));
        all = (MaskRow){min_of(all.clear, row->clear), max_of(all.buried, row->buried)};
    }
    if (is_present(args->keep.data) && !(args->fill <= BURYING_SCORE)) all.buried = args->keys;
    return all;
}

/* The largest magnitude in some rows with adjacent columns, or NaN if there is one. */
static float largest_in(const float *first, int64_t stride, int64_t rows, int64_t width) {
    Vector peak = splat(0.0f);
    for (int64_t row = 0; row < rows; row++, first += stride) {
        Vector own = splat(0.0f);
        for (int64_t i = 0; i < width; i += LANES)
            own = larger(own, magnitude(load_some(first + i, min_of(LANES, width - i))));
        peak = larger(peak, own);
    }
    return largest_lane(peak);
}

/* Whether buried keys are sure to get the weight 0, and to hide no NaN or infinity. Looking costs a
 * few percent of what attending to them would. */
static bool are_negligible(const Panel *panel, int64_t first, int64_t stop) {
    const AttentionArgs *args = panel->place.args;
    const Matrices *key = &args->key, *value = &args->value;
    if (key->column != 1 || value->column != 1) return false;
    float largest = largest_in(panel->key + first * key->row, key->row, stop - first, args->depth);
    for (int v = 0; v < panel->vectors; v++) {
        Vector norm = splat(0.0f);
        for (int64_t k = 0; k < args->depth; k++)
            norm += magnitude(panel->query[k * panel->vectors + v]);
        /* Half the depth of the burial is spare, which is far more than an exponential needs. */
        if (!(largest_lane(norm * largest + BURYING_SCORE / 2 - panel->peaks[v]) < 0.0f))
            return false;
    }
    return largest_in(panel->value + first * value->row, value->row, stop - first, args->width) <
           INFINITY;
}

void attend_wide(const Place *place, int64_t queries) {
    const AttentionArgs *args = place->args;
    Panel panel = {.place = *place,
                   .queries = queries,
                   .vectors = (int)ceil_div(queries, LANES),
                   .key = shared_matrix(place, &args->key),
                   .value = shared_matrix(place, &args->value),
                   .query = (Vector *)place->scratch};
    panel.result = panel.query + args->depth * panel.vectors;
    panel.scores = panel.result + args->width * panel.vectors;
    panel.block = (float *)(panel.scores + KEY_BLOCK * panel.vectors);
    int64_t first = keys_seen(place, 0).first, stop = keys_seen(place, queries - 1).stop;
    load_queries(&panel);
    memset(panel.result, 0, (size_t)(args->width * panel.vectors) * sizeof(Vector));
    for (int v = 0; v < panel.vectors; v++) {
        panel.peaks[v] = splat(sink_of(place, 0));
        panel.totals[v] = exp_bounded(panel.peaks[v] - finite_peak(panel.peaks[v]));
    }
    MaskRow survey = survey_of(&panel);
    int64_t buried = min_of(max_of(survey.buried, first), stop);
    add_keys(&panel, first, buried, survey.clear);
    if (buried < stop && !are_negligible(&panel, buried, stop))
        add_keys(&panel, buried, stop, survey.clear);
    store_results(&panel);
}
