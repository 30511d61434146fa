#include "kernels/elements.h"
#include "kernels/lines.h"
#include "kernels/row.h"

INLINE float sign_of(const FindExtremeArgs *args) { return args->takes_largest ? 1.0f : -1.0f; }

static int64_t find_in_floats(const FindExtremeArgs *args, const float *row, int64_t length) {
    const float best =
        args->takes_largest ? row_extreme(row, length, 1) : row_extreme(row, length, -1);
    const int64_t last = (length - 1) / LANES * LANES, step = args->takes_last ? -LANES : LANES;
    for (int64_t i = args->takes_last ? last : 0; i >= 0 && i < length; i += step) {
        const int64_t count = min_of(LANES, length - i);
        Vector x = count == LANES ? load(row + i) : load_some(row + i, count);
        uint32_t found = lane_bits((x == best) | (x != x)) & ((1u << count) - 1);
        if (found) return i + (args->takes_last ? 31 - __builtin_clz(found) : __builtin_ctz(found));
    }
    return 0;
}

static void find_in_float_rows(const void *args, const Rows *rows) {
    for (int64_t r = 0; r < rows->count; r++)
        ((int64_t *)rows->target)[r] =
            find_in_floats(args, (const float *)rows->source + r * rows->length, rows->length);
}

static void find_in_float_band(const void *context, const Band *band) {
    const FindExtremeArgs *args = context;
    const int32_t first = args->takes_last ? (int32_t)band->length - 1 : 0;
    const int32_t step = args->takes_last ? -1 : 1;
    const int64_t vectors = ceil_div(band->width, LANES);
    const float sign = sign_of(args);
    Vector best[BAND / LANES];
    Ints positions[BAND / LANES];
    for (int64_t v = 0; v < vectors; v++)
        best[v] = splat(-INFINITY), positions[v] = first - (Ints){0};
    for (int32_t i = first; i >= 0 && i < band->length; i += step) {
        const float *row = (const float *)band->source + i * band->pitch;
        for (int64_t v = 0; v < vectors; v++) {
            Vector x = load_some(row + v * LANES, min_of(LANES, band->width - v * LANES)) * sign;
            Ints wins = ~(x <= best[v]) & (best[v] == best[v]);
            best[v] = choose(wins, x, best[v]);
            positions[v] = (i & wins) | (positions[v] & ~wins);
        }
    }
    int32_t found[BAND];
    memcpy(found, positions, (size_t)vectors * sizeof(Ints));
    for (int64_t c = 0; c < band->width; c++) ((int64_t *)band->target)[c] = found[c];
}

/* The compiler vectorizes the inner loops of these two. */
INLINE void find_in_typed_band(ElementType type, const FindExtremeArgs *args, Band band) {
    const int64_t first = args->takes_last ? band.length - 1 : 0, step = args->takes_last ? -1 : 1;
    const int64_t flip = args->takes_largest ? 0 : -1;
    int64_t best[BAND], *restrict positions = band.target;
    for (int64_t c = 0; c < band.width; c++) best[c] = INT64_MIN, positions[c] = first;
    for (int64_t i = first; i >= 0 && i < band.length; i += step) {
        for (int64_t c = 0; c < band.width; c++) {
            const int64_t rank = rank_at(type, band.source, i * band.pitch + c, flip);
            positions[c] ^= (positions[c] ^ i) & -(int64_t)(rank > best[c]);
            best[c] = max_of(best[c], rank);
        }
    }
}

INLINE void find_in_typed_rows(ElementType type, const FindExtremeArgs *args, Rows rows) {
    const int64_t flip = args->takes_largest ? 0 : -1, turn = args->takes_last ? 0 : -1;
    for (int64_t r = 0; r < rows.count; r++) {
        int64_t best = INT64_MIN, found = turn ? ~(rows.length - 1) : 0;
        for (int64_t i = 0; i < rows.length; i++)
            best = max_of(best, rank_at(type, rows.source, r * rows.length + i, flip));
        for (int64_t i = 0; i < rows.length; i++) {
            const int64_t misses = rank_at(type, rows.source, r * rows.length + i, flip) != best;
            found = max_of(found, (i ^ turn) - (misses << 32));
        }
        ((int64_t *)rows.target)[r] = found ^ turn;
    }
}

static void find_in_band(const void *context, const Band *band) {
    const FindExtremeArgs *args = context;
    WITH_TYPE((ElementType)args->type, find_in_typed_band, args, *band)
}

static void find_in_rows(const void *context, const Rows *rows) {
    const FindExtremeArgs *args = context;
    WITH_TYPE((ElementType)args->type, find_in_typed_rows, args, *rows)
}

Status epkit_find_extreme(const FindExtremeArgs *args, Run *run) {
    const int64_t size = size_of_type((ElementType)args->type);
    const LineWork of_floats = {
        args, find_in_float_rows, find_in_float_band, 4, 8, false, 8 * LANES, 0.15};
    const LineWork of_others = {args, find_in_rows, find_in_band, size, 8, false, 16 * size, 0.4};
    return run_lines(run, &args->lines, args->type == TYPE_FLOAT32 ? &of_floats : &of_others);
}
