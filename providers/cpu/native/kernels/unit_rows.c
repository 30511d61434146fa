/* Norms are doubles, since the squares of floats may overflow or vanish. */
#include "abi/unit_rows.h"

#include "kernels/row.h"
#include "kernels/wide_sums.h"

typedef struct {
    const UnitRowsArgs *args;
    const Run *run;
} Scaling;

INLINE float largest_of(const float *row, int64_t width) {
    Vector peak = splat(-INFINITY);
    for (int64_t i = 0; i < width; i += LANES)
        peak = larger(peak, load_filled(row + i, min_of(LANES, width - i), -INFINITY));
    return largest_lane(peak);
}

INLINE double norm_of(RowNorm norm, const float *row, int64_t width) {
    switch (norm) {
    case ROW_NORM_MAX: return largest_of(row, width);
    case ROW_NORM_L1: return wide_sum(TERM_MAGNITUDE, row, row, width);
    case ROW_NORM_L2: return sqrt(wide_sum(TERM_PRODUCT, row, row, width));
    }
    return 1;
}

INLINE void scale_rows(const Scaling *job, int64_t begin, int64_t end, int64_t width) {
    const RowNorm kind = (RowNorm)job->args->norm;
    const float *restrict input = at(job->run, job->args->input);
    float *restrict output = at(job->run, job->args->output);
    for (int64_t first = begin * width; first < end * width; first += width) {
        double norm = norm_of(kind, input + first, width), factor = norm == 0 ? 1 : 1 / norm;
        for (int64_t i = first; i < first + width; i++) output[i] = (float)(input[i] * factor);
    }
}

/* Classifiers have few classes, and a loop of unknown length would cost more than its work. */
static void scale_range(const void *context, int64_t begin, int64_t end, int thread) {
    const Scaling *job = context;
    (void)thread;
    switch (job->args->width) {
    case 2: scale_rows(job, begin, end, 2); break;
    case 3: scale_rows(job, begin, end, 3); break;
    case 4: scale_rows(job, begin, end, 4); break;
    default: scale_rows(job, begin, end, job->args->width);
    }
}

Status epkit_unit_rows(const UnitRowsArgs *args, Run *run) {
    Scaling job = {args, run};
    return run_ranges(run, args->rows, 2 + 0.2 * (double)args->width, scale_range, &job);
}
