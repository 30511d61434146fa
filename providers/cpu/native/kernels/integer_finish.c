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

INLINE void store_vector_of_floats(const Finish *finish, const TilePlace *place, IntegerSums sums,
                                   int64_t column, int64_t count, float *output, int64_t stride) {
    const Vector scale = load(place->scale + column);
    for (int r = 0; r < place->height; r++) {
        Vector x = as_floats(sums[r][column / LANES]) * scale;
        store_some(output + r * stride + column, finish_vector(finish, x, r, column, count), count);
    }
}

static void store_floats(const Target *to, TilePlace place, IntegerSums sums) {
    const int64_t stride = to->stride;
    float *output = (float *)to->output + place.row * stride + place.column;
    const Finish finish = finish_at(to->run, to->epilogue, place.row, place.column);
    int64_t column = 0;
    for (; column + LANES <= place.width; column += LANES)
        store_vector_of_floats(&finish, &place, sums, column, LANES, output, stride);
    if (column < place.width)
        store_vector_of_floats(&finish, &place, sums, column, place.width - column, output, stride);
    finish_stored(&finish, output, place.height, place.width, stride);
}

typedef enum { ADDS_NOTHING, ADDS_UNSIGNED, ADDS_SIGNED } Adding;

/* The codes of `count` sums, less the zero point, in the low bytes. They lie `offset` into the
 * output. */
INLINE Ints codes_of(const Target *to, Ints sums, Vector scale, Vector bias, int64_t offset,
                     int64_t count, Adding adding) {
    Vector x = clamp(multiply_add(as_floats(sums), scale, bias), to->low, to->high);
    if (adding != ADDS_NOTHING) {
        Vector other = as_floats(load_bytes(to->other + offset, count, adding == ADDS_SIGNED));
        other = multiply_add(other, splat(to->other_scale), splat(to->shift));
        x = multiply_add(nearest_whole(x), splat(to->own_scale), other);
        x = clamp(x, to->sum_low, to->sum_high);
    }
    return nearest_low_bits(x);
}

/* `vectors` of them, an even constant, from `first` on. */
INLINE void store_vectors_of_codes(Target to, TilePlace place, IntegerSums sums, int first,
                                   int vectors, Adding adding) {
    Vector scale[4], bias[4];
#pragma GCC unroll 4
    for (int v = 0; v < vectors; v++) {
        scale[v] = load(place.scale + (first + v) * LANES);
        bias[v] = load(place.bias + (first + v) * LANES);
    }
    int64_t offset = place.row * to.stride + place.column + first * LANES;
    for (int r = 0; r < place.height; r++, offset += to.stride) {
        Ints codes[4];
#pragma GCC unroll 4
        for (int v = 0; v < vectors; v++)
            codes[v] = codes_of(&to, sums[r][first + v], scale[v], bias[v], offset + v * LANES,
                                LANES, adding);
        if (vectors == 4) store_bytes_of_four((uint8_t *)to.output + offset, codes, to.zero_point);
        else
            store_bytes_of_two((uint8_t *)to.output + offset, codes[0] + to.zero_point,
                               codes[1] + to.zero_point);
    }
}

INLINE void store_vector_of_codes(Target to, TilePlace place, IntegerSums sums, int v,
                                  int64_t count, Adding adding) {
    Vector scale = load(place.scale + v * LANES), bias = load(place.bias + v * LANES);
    int64_t offset = place.row * to.stride + place.column + v * LANES;
    for (int r = 0; r < place.height; r++, offset += to.stride) {
        Ints codes = codes_of(&to, sums[r][v], scale, bias, offset, count, adding);
        store_bytes((uint8_t *)to.output + offset, codes + to.zero_point, count);
    }
}

INLINE void store_codes(const Target *to, const TilePlace *place, IntegerSums sums, Adding adding) {
    const int whole = place->width / LANES, rest = place->width % LANES;
    for (int v = 0; v + 4 <= whole; v += 4) store_vectors_of_codes(*to, *place, sums, v, 4, adding);
    if (whole & 2) store_vectors_of_codes(*to, *place, sums, whole & ~3, 2, adding);
    if (whole & 1) store_vector_of_codes(*to, *place, sums, whole - 1, LANES, adding);
    if (rest) store_vector_of_codes(*to, *place, sums, whole, rest, adding);
}

void finish_integer_tile(const Target *to, const TilePlace *place, IntegerSums sums) {
    if (to->type == TYPE_INT32) store_sums(to, place, sums);
    else if (to->type == TYPE_FLOAT32) store_floats(to, *place, sums);
    else if (!to->other) store_codes(to, place, sums, ADDS_NOTHING);
    else if (to->other_is_signed) store_codes(to, place, sums, ADDS_SIGNED);
    else store_codes(to, place, sums, ADDS_UNSIGNED);
    for (int r = 0; to->table && r < place->height; r++) {
        uint8_t *codes = (uint8_t *)to->output + (place->row + r) * to->stride + place->column;
        look_up_bytes(to->table, codes, codes, place->width);
    }
}
