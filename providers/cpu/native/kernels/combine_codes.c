#include "abi/integers.h"
#include "kernels/window.h"
#include "simd/bytes.h"

/* Long rows are cut into pieces, so that threads can share even one. */
enum { PIECE = 4096 };

typedef struct {
    const uint8_t *codes;
    int32_t flip; /* moves signed codes up by 128 */
    float zero_point, scale;
} Side;

typedef struct {
    Side a, b;
    uint8_t *output;
    float factor, divisor, shift, low, high;
    int32_t zero_point;
} Formula;

typedef struct {
    const CombineCodesArgs *args;
    Formula formula;
    int64_t sizes[3]; /* of the outer axes, and the pieces of a row */
} Combining;

static Side side_of(const CodeOperand *operand, const Run *run) {
    int32_t flip = operand->type == TYPE_INT8 ? 128 : 0;
    return (Side){at(run, operand->codes), flip, (float)(operand->zero_point + flip),
                  (float)operand->scale};
}

INLINE Vector real_numbers(Side side, Ints codes) {
    return (as_floats(codes ^ side.flip) - side.zero_point) * side.scale;
}

INLINE void combine_lanes(Formula f, int64_t i, int64_t count, bool multiplies, bool b_is_one) {
    Vector a = real_numbers(f.a, load_bytes(f.a.codes + i, count, false));
    Vector b = real_numbers(f.b, b_is_one ? *f.b.codes + (Ints){0}
                                          : load_bytes(f.b.codes + i, count, false));
    Vector steps = (multiplies ? a * b * f.factor : a + b) / f.divisor + f.shift;
    store_bytes(f.output + i, nearest_low_bits(saturated(steps, f.low, f.high)) + f.zero_point,
                count);
}

INLINE void combine_row(Formula formula, int64_t count, bool multiplies, bool b_is_one) {
    int64_t i = 0;
    for (; i + LANES <= count; i += LANES) combine_lanes(formula, i, LANES, multiplies, b_is_one);
    if (i < count) combine_lanes(formula, i, count - i, multiplies, b_is_one);
}

INLINE int64_t offset_in(const CodeOperand *operand, const Position *piece) {
    const int64_t *strides = operand->strides;
    return piece->along[0] * strides[0] + piece->along[1] * strides[1] +
           piece->along[2] * PIECE * strides[2];
}

static void combine_range(const void *context, int64_t begin, int64_t end, int thread) {
    const Combining job = *(const Combining *)context;
    const CombineCodesArgs args = *job.args;
    Position piece = position_of(begin, job.sizes);
    (void)thread;
    for (int64_t index = begin; index < end; index++, advance(&piece, job.sizes)) {
        Formula formula = job.formula;
        int64_t start = piece.along[2] * PIECE, count = min_of(PIECE, args.shape[2] - start);
        formula.a.codes += offset_in(&args.a, &piece);
        formula.b.codes += offset_in(&args.b, &piece);
        formula.output += (piece.along[0] * args.shape[1] + piece.along[1]) * args.shape[2] + start;
        if (!args.b.strides[2]) combine_row(formula, count, args.multiplies, true);
        else if (args.multiplies) combine_row(formula, count, true, false);
        else combine_row(formula, count, false, false);
    }
}

Status epkit_combine_codes(const CombineCodesArgs *args, Run *run) {
    Combining job = {
        .args = args,
        .formula =
            {
                .a = side_of(&args->a, run),
                .b = side_of(&args->b, run),
                .output = at(run, args->output),
                .factor = (float)args->factor,
                .divisor = (float)args->divisor,
                .shift = (float)args->shift,
                .low = (float)args->rounding.low,
                .high = (float)args->rounding.high,
                .zero_point = (int32_t)args->rounding.zero_point,
            },
        .sizes = {args->shape[0], args->shape[1], ceil_div(args->shape[2], PIECE)},
    };
    double nanoseconds = 3 + 2.0 * (double)ceil_div(min_of(args->shape[2], PIECE), LANES);
    return run_ranges(run, job.sizes[0] * job.sizes[1] * job.sizes[2], nanoseconds, combine_range,
                      &job);
}
