/* The reductions that float32's own kernel lacks. Reals are gathered in doubles. */
#include <math.h>
#include <string.h>

#include "kernels/combining.h"
#include "kernels/lines.h"

enum { PARTS = 32 };

INLINE double neutral_real(ReduceKind kind) {
    return kind == REDUCE_MAX ? -INFINITY : kind == REDUCE_MIN ? INFINITY : kind == REDUCE_PRODUCT;
}

INLINE int64_t neutral_integer(ReduceKind kind, ElementType type) {
    const bool is_signed =
        type == TYPE_INT8 || type == TYPE_INT16 || type == TYPE_INT32 || type == TYPE_INT64;
    const uint64_t highest = UINT64_MAX >> (64 - 8 * size_of_type(type) + is_signed);
    if (kind == REDUCE_MAX) return is_signed ? (int64_t)~highest : 0;
    return kind == REDUCE_MIN ? (int64_t)highest : kind == REDUCE_PRODUCT;
}

INLINE void fold_reals(ReduceKind kind, ElementType type, Band band, double *restrict totals) {
    for (int64_t c = 0; c < band.width; c++) totals[c] = neutral_real(kind);
    for (int64_t i = 0; i < band.length; i++)
        for (int64_t c = 0; c < band.width; c++)
            totals[c] =
                combined_reals(kind, totals[c], real_at(type, band.source, i * band.pitch + c));
}

INLINE void fold_band(ReduceKind kind, ElementType type, Band band) {
    if (is_real(type)) {
        double totals[BAND];
        fold_reals(kind, type, band, totals);
        for (int64_t c = 0; c < band.width; c++) put_real(type, band.target, c, totals[c]);
        return;
    }
    for (int64_t c = 0; c < band.width; c++)
        put_integer(type, band.target, c, (uint64_t)neutral_integer(kind, type));
    for (int64_t i = 0; i < band.length; i++)
        combine_into(kind, type, band.target,
                     (const char *)band.source + i * band.pitch * size_of_type(type), band.width);
}

/* A product goes in order, since parts of it could overflow where the whole does not. */
INLINE double fold_real_row(ReduceKind kind, ElementType type, const void *row, int64_t length) {
    double total = neutral_real(kind), parts[PARTS];
    int64_t i = 0;
    if (kind != REDUCE_PRODUCT && length >= PARTS) {
        fold_reals(kind, type, (Band){row, NULL, length / PARTS, PARTS, PARTS}, parts);
#pragma GCC unroll 8
        for (int half = PARTS / 2; half; half /= 2)
            combine_into(kind, TYPE_FLOAT64, parts, parts + half, half);
        total = parts[0], i = length / PARTS * PARTS;
    }
    for (; i < length; i++) total = combined_reals(kind, total, real_at(type, row, i));
    return total;
}

INLINE void fold_rows(ReduceKind kind, ElementType type, Rows rows) {
    for (int64_t r = 0; r < rows.count; r++) {
        const void *row = (const char *)rows.source + r * rows.length * size_of_type(type);
        if (is_real(type)) {
            put_real(type, rows.target, r, fold_real_row(kind, type, row, rows.length));
            continue;
        }
        int64_t total = neutral_integer(kind, type);
        for (int64_t i = 0; i < rows.length; i++)
            total = combined_integers(kind, type, total, integer_at(type, row, i));
        put_integer(type, rows.target, r, (uint64_t)total);
    }
}

/* Of the band and the rows, one is null. */
INLINE void fold_fixed(ReduceKind kind, ElementType type, const Band *band, const Rows *rows) {
    if (band) fold_band(kind, type, *band);
    else fold_rows(kind, type, *rows);
}

INLINE void fold_in_type(ElementType type, ReduceKind kind, const Band *band, const Rows *rows) {
    if (kind == REDUCE_MAX) fold_fixed(REDUCE_MAX, type, band, rows);
    else if (kind == REDUCE_MIN) fold_fixed(REDUCE_MIN, type, band, rows);
    else if (kind == REDUCE_SUM) fold_fixed(REDUCE_SUM, type, band, rows);
    else fold_fixed(REDUCE_PRODUCT, type, band, rows);
}

static void fold_lines(const ReduceArgs *args, const Band *band, const Rows *rows) {
    WITH_TYPE((ElementType)args->type, fold_in_type, (ReduceKind)args->kind, band, rows)
}

static void take_band(const void *args, const Band *band) { fold_lines(args, band, NULL); }
static void take_rows(const void *args, const Rows *rows) { fold_lines(args, NULL, rows); }

Status epkit_fold(const ReduceArgs *args, Run *run) {
    const int64_t size = size_of_type((ElementType)args->type);
    LineWork work = {args, take_rows, take_band, size, size, false, size == 8 ? 32 : 32 * size,
                     0.2};
    return run_lines(run, &args->lines, &work);
}
