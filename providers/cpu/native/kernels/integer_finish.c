#include "kernels/integer_finish.h"

#include "kernels/finish.h"
#include "simd/bytes.h"

static void store_sums(const TilePlace *place, IntegerSums sums, int32_t *output, int64_t stride) {
    for (int r = 0; r < place->height; r++)
        memcpy(output + r * stride, sums[r], (size_t)place->width * sizeof(int32_t));
}

INLINE void store_float_columns(TilePlace place, IntegerSums sums, const Finish *finish,
                                float *output, int64_t stride, int column, int64_t count) {
    Vector scale = load(place.scale + column);
    for (int r = 0; r < place.height; r++) {
        Vector x = as_floats(sums[r][column / LANES]) * scale;
        store_some(output + r * stride + column, finish_vector(finish, x, r, column, count), count);
    }
}

static void store_floats(const IntegerProductArgs *args, const Run *run, TilePlace place,
                         IntegerSums sums) {
    float *output = (float *)at(run, args->output) + place.offset;
    const int64_t stride = args->output_stride;
    Finish finish = finish_at(run, &args->epilogue, place.row, place.column);
    int column = 0;
    for (; column + LANES <= place.width; column += LANES)
        store_float_columns(place, sums, &finish, output, stride, column, LANES);
    if (column < place.width)
        store_float_columns(place, sums, &finish, output, stride, column, place.width - column);
    finish_stored(&finish, output, place.height, place.width, stride);
}

/* The arguments of an 8-bit output, in the types that the loop needs. */
typedef struct {
    uint8_t *output;
    const uint8_t *other;
    int64_t stride;
    bool other_is_signed;
    int32_t zero_point;
    float low, high, own_scale, other_scale, shift, sum_low, sum_high;
} Coding;

INLINE void store_code_columns(TilePlace place, IntegerSums sums, Coding to, int column,
                               int64_t count, bool adds) {
    Vector scale = load(place.scale + column), bias = load(place.bias + column);
    for (int r = 0; r < place.height; r++) {
        int64_t offset = r * to.stride + column;
        Vector x = multiply_add(as_floats(sums[r][column / LANES]), scale, bias);
        x = clamp(x, to.low, to.high);
        if (adds) {
            Vector other = as_floats(load_bytes(to.other + offset, count, to.other_is_signed));
            other = multiply_add(other, splat(to.other_scale), splat(to.shift));
            x = multiply_add(nearest_whole(x), splat(to.own_scale), other);
            x = clamp(x, to.sum_low, to.sum_high);
        }
        store_bytes(to.output + offset, nearest_low_bits(x) + to.zero_point, count);
    }
}

INLINE void store_codes(const IntegerProductArgs *args, const Run *run, TilePlace place,
                        IntegerSums sums, bool adds) {
    const CodeAddition *addition = &args->addition;
    Coding to = {
        .output = (uint8_t *)at(run, args->output) + place.offset,
        .other = adds ? (const uint8_t *)at(run, addition->other) + place.offset : NULL,
        .stride = args->output_stride,
        .other_is_signed = addition->other_type == TYPE_INT8,
        .zero_point = (int32_t)(adds ? addition->rounding.zero_point : args->rounding.zero_point),
        .low = (float)args->rounding.low,
        .high = (float)args->rounding.high,
        .own_scale = (float)addition->own_scale,
        .other_scale = (float)addition->other_scale,
        .shift = (float)addition->shift,
        .sum_low = (float)addition->rounding.low,
        .sum_high = (float)addition->rounding.high,
    };
    int column = 0;
    for (; column + LANES <= place.width; column += LANES)
        store_code_columns(place, sums, to, column, LANES, adds);
    if (column < place.width)
        store_code_columns(place, sums, to, column, place.width - column, adds);
}

void finish_integer_tile(const IntegerProductArgs *args, const Run *run, const TilePlace *place,
                         IntegerSums sums) {
    if (args->output_type == TYPE_INT32)
        store_sums(place, sums, (int32_t *)at(run, args->output) + place->offset,
                   args->output_stride);
    else if (args->output_type == TYPE_FLOAT32) store_floats(args, run, *place, sums);
    else if (is_present(args->addition.other)) store_codes(args, run, *place, sums, true);
    else store_codes(args, run, *place, sums, false);
}
