/* Sums of reals are kept in doubles, so that a long one loses nothing on the way. */
#include <string.h>

#include "kernels/elements.h"
#include "kernels/lines.h"
#include "simd/loops.h"

INLINE void sum_fixed(ElementType type, Band band) {
    double reals[BAND];
    uint64_t integers[BAND];
    for (int64_t c = 0; c < band.width; c++) reals[c] = -0.0, integers[c] = 0;
    for (int64_t i = 0; i != band.length * band.pitch; i += band.pitch) {
        INDEPENDENT
        for (int64_t c = 0; c < band.width; c++) {
            if (is_real(type)) reals[c] += real_at(type, band.source, i + c);
            else integers[c] += (uint64_t)integer_at(type, band.source, i + c);
            if (is_real(type)) put_real(type, band.target, i + c, reals[c]);
            else put_integer(type, band.target, i + c, integers[c]);
        }
    }
}

INLINE void sum_in_type(ElementType type, const RunningSumArgs *args, Band band) {
    if (!band.length) return;
    if (args->is_reversed) {
        const int64_t last = (band.length - 1) * band.pitch * size_of_type(type);
        band.source = (const char *)band.source + last;
        band.target = (char *)band.target + last;
        band.pitch = -band.pitch;
    }
    if (args->is_exclusive) {
        memset(band.target, 0, (size_t)(band.width * size_of_type(type)));
        band.target = (char *)band.target + band.pitch * size_of_type(type);
        band.length--;
    }
    if (band.width == 1)
        sum_fixed(type, (Band){band.source, band.target, band.length, band.pitch, 1});
    else sum_fixed(type, band);
}

static void sum_band(const void *context, const Band *band) {
    const RunningSumArgs *args = context;
    WITH_TYPE((ElementType)args->type, sum_in_type, args, *band)
}

static void sum_rows(const void *context, const Rows *rows) {
    const RunningSumArgs *args = context;
    const int64_t bytes = rows->length * size_of_type((ElementType)args->type);
    for (int64_t row = 0; row < rows->count; row++)
        sum_band(args, &(Band){(const char *)rows->source + row * bytes,
                               (char *)rows->target + row * bytes, rows->length, 1, 1});
}

Status epkit_running_sum(const RunningSumArgs *args, Run *run) {
    const int64_t size = size_of_type((ElementType)args->type);
    LineWork work = {args, sum_rows, sum_band, size,
                     size, true,     0,        args->lines.inner > 1 ? 0.2 : 0.7};
    return run_lines(run, &args->lines, &work);
}
