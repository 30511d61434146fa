#include "kernels/integer_finish.h"

#include "kernels/finish.h"
#include "kernels/integer_codes.h"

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

/* `vectors` of them, a constant, from `first` on. */
INLINE void store_vectors_of_codes(const Target *to, const TilePlace *place, IntegerSums sums,
                                   int first, int vectors, int64_t last, Adding adding) {
    Coder coder = coder_at(to, place, 0, first, vectors);
    for (int r = 0, height = place->height; r < height; r++)
        write_row_of_codes(&coder, sums[r] + first, vectors, last, adding);
}

INLINE void store_codes(const Target *to, const TilePlace *place, IntegerSums sums, Adding adding) {
    const int whole = place->width / LANES, rest = place->width % LANES;
    for (int v = 0; v + 4 <= whole; v += 4)
        store_vectors_of_codes(to, place, sums, v, 4, LANES, adding);
    if (whole & 2) store_vectors_of_codes(to, place, sums, whole & ~3, 2, LANES, adding);
    if (whole & 1) store_vectors_of_codes(to, place, sums, whole - 1, 1, LANES, adding);
    if (rest) store_vectors_of_codes(to, place, sums, whole, 1, rest, adding);
}

void finish_integer_tile(const Target *to, const TilePlace *place, IntegerSums sums) {
    if (to->type == TYPE_INT32) store_sums(to, place, sums);
    else if (to->type == TYPE_FLOAT32) store_floats(to, *place, sums);
    else if (!to->other) store_codes(to, place, sums, ADDS_NOTHING);
    else if (to->other_is_signed) store_codes(to, place, sums, ADDS_SIGNED);
    else store_codes(to, place, sums, ADDS_UNSIGNED);
    look_up_codes(to, place);
}

void look_up_codes(const Target *to, const TilePlace *place) {
    for (int r = 0; to->table && r < place->height; r++) {
        uint8_t *codes = (uint8_t *)to->output + (place->row + r) * to->stride + place->column;
        look_up_bytes(to->table, codes, codes, place->width);
    }
}
