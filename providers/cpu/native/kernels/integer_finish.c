#include "kernels/integer_finish.h"

#include "kernels/finish.h"
#include "simd/bytes.h"

Target target_of(const IntegerProductArgs *args, const Run *run) {
    const CodeAddition *addition = &args->addition;
    const bool adds = is_present(addition->other);
    return (Target){
        .run = run,
        .epilogue = &args->epilogue,
        .type = (ElementType)args->output_type,
        .output = at(run, args->output),
        .other = adds ? at(run, addition->other) : NULL,
        .table = is_present(args->table) ? at(run, args->table) : NULL,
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
}

static void store_sums(const Target *to, const TilePlace *place, IntegerSums sums) {
    int32_t *output = (int32_t *)to->output + place->row * to->stride + place->column;
    for (int r = 0; r < place->height; r++)
        memcpy(output + r * to->stride, sums[r], (size_t)place->width * sizeof(int32_t));
}

/* `width` is a constant for whole panels, so that the loop over their vectors unrolls. */
INLINE void store_floats(const Target *to, TilePlace place, IntegerSums sums, int width) {
    const int64_t stride = to->stride;
    float *output = (float *)to->output + place.row * stride + place.column;
    const Finish finish = finish_at(to->run, to->epilogue, place.row, place.column);
    for (int r = 0; r < place.height; r++) {
#pragma GCC unroll 4
        for (int column = 0; column < width; column += LANES) {
            int64_t count = min_of(LANES, width - column);
            Vector x = as_floats(sums[r][column / LANES]) * load(place.scale + column);
            store_some(output + r * stride + column, finish_vector(&finish, x, r, column, count),
                       count);
        }
    }
    finish_stored(&finish, output, place.height, width, stride);
}

typedef enum { ADDS_NOTHING, ADDS_UNSIGNED, ADDS_SIGNED } Adding;

/* The codes of `count` sums, in the low bytes. They lie `offset` into the output. */
INLINE Ints codes_of(const Target *to, Ints sums, Vector scale, Vector bias, int64_t offset,
                     int64_t count, Adding adding) {
    Vector x = clamp(multiply_add(as_floats(sums), scale, bias), to->low, to->high);
    if (adding != ADDS_NOTHING) {
        Vector other = as_floats(load_bytes(to->other + offset, count, adding == ADDS_SIGNED));
        other = multiply_add(other, splat(to->other_scale), splat(to->shift));
        x = multiply_add(nearest_whole(x), splat(to->own_scale), other);
        x = clamp(x, to->sum_low, to->sum_high);
    }
    return nearest_low_bits(x) + to->zero_point;
}

INLINE void store_panel_of_codes(Target to, TilePlace place, IntegerSums sums, Adding adding) {
    Vector scale[INTEGER_VECTORS], bias[INTEGER_VECTORS];
#pragma GCC unroll 4
    for (int v = 0; v < INTEGER_VECTORS; v++) {
        scale[v] = load(place.scale + v * LANES);
        bias[v] = load(place.bias + v * LANES);
    }
    int64_t offset = place.row * to.stride + place.column;
    for (int r = 0; r < place.height; r++, offset += to.stride) {
        Ints codes[INTEGER_VECTORS];
#pragma GCC unroll 4
        for (int v = 0; v < INTEGER_VECTORS; v++)
            codes[v] =
                codes_of(&to, sums[r][v], scale[v], bias[v], offset + v * LANES, LANES, adding);
#pragma GCC unroll 2
        for (int v = 0; v < INTEGER_VECTORS; v += 2)
            store_bytes_of_two((uint8_t *)to.output + offset + v * LANES, codes[v], codes[v + 1]);
    }
}

INLINE void store_vector_of_codes(Target to, TilePlace place, IntegerSums sums, int v,
                                  int64_t count, Adding adding) {
    Vector scale = load(place.scale + v * LANES), bias = load(place.bias + v * LANES);
    int64_t offset = place.row * to.stride + place.column + v * LANES;
    for (int r = 0; r < place.height; r++, offset += to.stride) {
        Ints codes = codes_of(&to, sums[r][v], scale, bias, offset, count, adding);
        store_bytes((uint8_t *)to.output + offset, codes, count);
    }
}

INLINE void store_codes(const Target *to, const TilePlace *place, IntegerSums sums, Adding adding) {
    if (place->width == INTEGER_WIDTH) {
        store_panel_of_codes(*to, *place, sums, adding);
        return;
    }
    const int whole = place->width / LANES, rest = place->width % LANES;
    for (int v = 0; v < whole; v++) store_vector_of_codes(*to, *place, sums, v, LANES, adding);
    if (rest) store_vector_of_codes(*to, *place, sums, whole, rest, adding);
}

void finish_integer_tile(const Target *to, const TilePlace *place, IntegerSums sums) {
    const bool is_whole = place->width == INTEGER_WIDTH;
    if (to->type == TYPE_INT32) store_sums(to, place, sums);
    else if (to->type == TYPE_FLOAT32 && is_whole) store_floats(to, *place, sums, INTEGER_WIDTH);
    else if (to->type == TYPE_FLOAT32) store_floats(to, *place, sums, place->width);
    else if (!to->other) store_codes(to, place, sums, ADDS_NOTHING);
    else if (to->other_is_signed) store_codes(to, place, sums, ADDS_SIGNED);
    else store_codes(to, place, sums, ADDS_UNSIGNED);
}
