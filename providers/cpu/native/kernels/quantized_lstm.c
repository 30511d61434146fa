#include "abi/quantized_lstm.h"

#include "kernels/integer_tile.h"
#include "simd/bytes.h"

enum { ADMIT, EMIT, KEEP, CANDIDATE, GATES };

/* Floats to quantize. A row counts only if it has no length, or one past `time`. */
typedef struct {
    const float *data;
    int64_t rows, width;
    const int32_t *lengths;
    int64_t time;
} Rows;

INLINE bool is_active(const Rows *x, int64_t row) {
    return !x->lengths || x->time < x->lengths[row];
}

/* As DynamicQuantizeLinear does, but into a product's operands. */
static void quantize_into(const IntegerProductArgs *product, const Run *run, Rows x) {
    Vector low = {0}, high = {0};
    for (int64_t row = 0; row < x.rows; row++) {
        for (int64_t i = 0; i < x.width && is_active(&x, row); i += LANES) {
            Vector some = load_some(x.data + row * x.width + i, min_of(LANES, x.width - i));
            low = smaller(low, some);
            high = larger(high, some);
        }
    }
    float below = largest_lane(-low), scale = (largest_lane(high) + below) / 255;
    if (scale == 0) scale = 1;
    const float zero = nearest_whole(saturated(splat(below / scale), 0, 255))[0];
    const int32_t shift = (int32_t)zero + operand_shift(TYPE_UINT8);
    *(float *)at(run, product->input_scale) = scale;
    *(uint8_t *)at(run, product->zero_point) = (uint8_t)zero;
    for (int64_t row = 0; row < x.rows; row++) {
        Operand *operands = (Operand *)at(run, product->input) + row * product->depth;
        for (int64_t i = 0; i < x.width; i += LANES) {
            int64_t count = min_of(LANES, x.width - i);
            Vector steps = load_some(x.data + row * x.width + i, count) / scale;
            Ints codes =
                __builtin_convertvector(nearest_whole(saturated(steps, -zero, 255 - zero)), Ints);
            for (int lane = 0; lane < count; lane++)
                operands[i + lane] = (Operand)(codes[lane] + shift);
        }
        for (int64_t i = x.width; i < product->depth; i++) operands[i] = (Operand)shift;
    }
}

static void advance_row(const float *inputs, const float *recalled, float *state, float *memory,
                        int64_t units) {
    for (int64_t unit = 0; unit < units; unit += LANES) {
        int64_t count = min_of(LANES, units - unit);
        Vector gates[GATES];
        for (int gate = 0; gate < GATES; gate++) {
            int64_t place = gate * units + unit;
            gates[gate] = load_some(inputs + place, count) + load_some(recalled + place, count);
        }
        Vector cell = sigmoid(gates[KEEP]) * load_some(memory + unit, count) +
                      sigmoid(gates[ADMIT]) * hyperbolic_tangent(gates[CANDIDATE]);
        store_some(memory + unit, cell, count);
        store_some(state + unit, sigmoid(gates[EMIT]) * hyperbolic_tangent(cell), count);
    }
}

/* Past its length, a row keeps its state and gives zeros. */
static Status advance(const QuantizedLstmArgs *args, Run *run, const int32_t *lengths,
                      int64_t time) {
    const int64_t units = args->units;
    float *state = at(run, args->state), *memory = at(run, args->memory);
    const float *inputs = at(run, args->of_input.output);
    const float *recalled = at(run, args->of_state.output);
    const Rows rows = {state, args->rows, units, lengths, time};
    quantize_into(&args->of_state, run, rows);
    Status status = epkit_integer_product(&args->of_state, run);
    for (int64_t row = 0; row < args->rows && status == STATUS_OK; row++) {
        int64_t place = time * args->rows + row;
        if (is_active(&rows, row))
            advance_row(inputs + place * GATES * units, recalled + row * GATES * units,
                        state + row * units, memory + row * units, units);
        if (!is_present(args->sequence)) continue;
        float *result = (float *)at(run, args->sequence) + place * args->sequence_stride;
        if (is_active(&rows, row))
            memcpy(result, state + row * units, (size_t)units * sizeof *state);
        else memset(result, 0, (size_t)units * sizeof *state);
    }
    return status;
}

Status epkit_quantized_lstm(const QuantizedLstmArgs *args, Run *run) {
    const int32_t *lengths = is_present(args->lengths) ? at(run, args->lengths) : NULL;
    int64_t longest = 0;
    for (int64_t row = 0; row < args->rows; row++) {
        int64_t length = lengths ? lengths[row] : args->steps;
        if (length < 0 || length > args->steps) {
            run->fault[0] = length;
            run->fault[1] = args->steps;
            return STATUS_LENGTH_OUT_OF_RANGE;
        }
        longest = max_of(longest, length);
        if (length) continue;
        size_t bytes = (size_t)args->units * sizeof(float);
        memset((float *)at(run, args->state) + row * args->units, 0, bytes);
        memset((float *)at(run, args->memory) + row * args->units, 0, bytes);
    }
    /* Steps that no row reaches must not widen the input's range. Their products go unread. */
    quantize_into(&args->of_input, run,
                  (Rows){at(run, args->input), longest * args->rows, args->features, NULL, 0});
    const int64_t step_operands = args->rows * args->of_input.depth;
    memset((Operand *)at(run, args->of_input.input) + longest * step_operands, 0,
           (size_t)((args->steps - longest) * step_operands) * sizeof(Operand));
    Status status = epkit_integer_product(&args->of_input, run);
    for (int64_t step = 0; step < args->steps && status == STATUS_OK; step++)
        status = advance(args, run, lengths, args->is_backward ? args->steps - 1 - step : step);
    return status;
}
