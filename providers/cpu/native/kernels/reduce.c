/* Reductions of float32. */
#include "kernels/lines.h"
#include "kernels/row.h"

enum { ROWS_PER_SUM = 1024, ROWS_AT_ONCE = 4 };

INLINE float neutral(ReduceKind kind) {
    return kind == REDUCE_MAX ? -INFINITY : kind == REDUCE_MIN ? INFINITY : 0.0f;
}

INLINE Vector combine(ReduceKind kind, Vector total, Vector x) {
    if (kind == REDUCE_MAX) return larger(total, x);
    if (kind == REDUCE_MIN) return smaller(total, x);
    if (kind == REDUCE_SUM_MAGNITUDE) return total + magnitude(x);
    return kind == REDUCE_SUM_SQUARE ? multiply_add(x, x, total) : total + x;
}

static float row_magnitudes(const float *row, int64_t length) {
    double total = 0;
    for (int64_t start = 0; start < length; start += SUM_BLOCK) {
        Vector sum = splat(0.0f);
        for (int64_t i = start; i < min_of(length, start + SUM_BLOCK); i += LANES)
            sum += magnitude(load_some(row + i, min_of(LANES, length - i)));
        total += sum_of_lanes(sum);
    }
    return (float)total;
}

static float reduced_row(ReduceKind kind, const float *row, int64_t length) {
    switch (kind) {
    case REDUCE_MAX: return row_extreme(row, length, 1.0f);
    case REDUCE_MIN: return row_extreme(row, length, -1.0f);
    case REDUCE_SUM_MAGNITUDE: return row_magnitudes(row, length);
    case REDUCE_SUM_SQUARE: return row_sum(row, length, 0.0f, true);
    case REDUCE_MEAN: return row_sum(row, length, 0.0f, false) / (float)length;
    default: return row_sum(row, length, 0.0f, false);
    }
}

static void reduce_rows(const void *args, const Rows *rows) {
    const ReduceKind kind = (ReduceKind)((const ReduceArgs *)args)->kind;
    const float *source = rows->source;
    float *target = rows->target;
    for (int64_t row = 0; row < rows->count; row++)
        target[row] = reduced_row(kind, source + row * rows->length, rows->length);
}

/* Combines two results. */
INLINE Vector merge(ReduceKind kind, Vector a, Vector b) {
    return combine(kind == REDUCE_SUM_SQUARE ? REDUCE_SUM : kind, a, b);
}

/* Several rows are combined before a part is, which shortens the chain through memory. */
INLINE void take_rows(ReduceKind kind, Band band, const float *first, int rows, Vector *parts) {
    for (int64_t c = 0; c < band.width; c += LANES) {
        const int64_t count = min_of(LANES, band.width - c);
        Vector x = load_some(first + c, count);
        x = kind == REDUCE_SUM_SQUARE ? x * x : kind == REDUCE_SUM_MAGNITUDE ? magnitude(x) : x;
#pragma GCC unroll 4
        for (int r = 1; r < rows; r++)
            x = combine(kind, x, load_some(first + r * band.pitch + c, count));
        parts[c / LANES] = merge(kind, parts[c / LANES], x);
    }
}

INLINE void reduce_fixed(ReduceKind kind, Band band, float divisor) {
    Vector totals[BAND / LANES], parts[BAND / LANES];
    const float *source = band.source;
    const int64_t vectors = ceil_div(band.width, LANES);
    for (int64_t v = 0; v < vectors; v++) totals[v] = splat(neutral(kind));
    for (int64_t i = 0; i < band.length;) {
        const int64_t end = min_of(band.length, i + ROWS_PER_SUM);
        for (int64_t v = 0; v < vectors; v++) parts[v] = splat(neutral(kind));
        for (; i + ROWS_AT_ONCE <= end; i += ROWS_AT_ONCE)
            take_rows(kind, band, source + i * band.pitch, ROWS_AT_ONCE, parts);
        for (; i < end; i++) take_rows(kind, band, source + i * band.pitch, 1, parts);
        for (int64_t v = 0; v < vectors; v++) totals[v] = merge(kind, totals[v], parts[v]);
    }
    for (int64_t c = 0; c < band.width; c += LANES)
        store_some((float *)band.target + c, totals[c / LANES] / divisor,
                   min_of(LANES, band.width - c));
}

static void reduce_band(const void *args, const Band *band) {
    const ReduceKind kind = (ReduceKind)((const ReduceArgs *)args)->kind;
    switch (kind) {
    case REDUCE_MAX: reduce_fixed(REDUCE_MAX, *band, 1); break;
    case REDUCE_MIN: reduce_fixed(REDUCE_MIN, *band, 1); break;
    case REDUCE_SUM_SQUARE: reduce_fixed(REDUCE_SUM_SQUARE, *band, 1); break;
    case REDUCE_SUM_MAGNITUDE: reduce_fixed(REDUCE_SUM_MAGNITUDE, *band, 1); break;
    default: reduce_fixed(REDUCE_SUM, *band, kind == REDUCE_MEAN ? (float)band->length : 1); break;
    }
}

Status epkit_reduce(const ReduceArgs *args, Run *run) {
    LineWork work = {args, reduce_rows, reduce_band, 4, 4, false, 8 * LANES, 0.1};
    return run_lines(run, &args->lines, &work);
}
