#include "abi/chain.h"

#include <stdalign.h>

#include "kernels/convert.h"
#include "kernels/unary.h"
#include "simd/vector.h"

enum { BLOCK = 512, REGISTERS = CHAIN_INPUTS + CHAIN_INSTRUCTIONS, INNER = CHAIN_RANK - 1 };

typedef enum { READ_IN_PLACE, READ_SCALAR, READ_REPEATED, READ_PER_ROW, READ_SCATTERED } Reading;

typedef struct {
    const ChainArgs *args;
    const Run *run;
    int64_t total;
    int64_t block_length;
    Reading readings[CHAIN_INPUTS];
} Chain;

static Reading reading_of(const ChainArgs *args, const ChainInput *input) {
    bool is_dense = input->type == TYPE_FLOAT32, is_scalar = true;
    int64_t expected = 1;
    for (int axis = INNER; axis >= 0; expected *= args->shape[axis--]) {
        is_dense &= args->shape[axis] == 1 || input->strides[axis] == expected;
        is_scalar &= args->shape[axis] == 1 || input->strides[axis] == 0;
    }
    if (is_dense || is_scalar) return is_dense ? READ_IN_PLACE : READ_SCALAR;
    if (input->strides[INNER] == 0 && args->shape[INNER] > BLOCK) return READ_PER_ROW;
    bool repeats = input->strides[INNER - 1] == 0 && args->shape[INNER] <= BLOCK;
    return repeats && args->shape[INNER - 1] > 1 ? READ_REPEATED : READ_SCATTERED;
}

/* Whole rows, and if possible whole vectors too. */
static int64_t length_in_rows(int64_t row) {
    int64_t unit = row;
    while (unit % LANES && 2 * unit <= BLOCK) unit *= 2;
    return BLOCK / unit * unit;
}

/* Whether an input is the same for a block as for the one before. Both must lie in one row if it
 * has a number for each, or in one plane of the two innermost axes if it repeats a row. */
static bool is_as_before(const Chain *chain, Reading reading, int64_t start, int64_t count) {
    const int64_t *shape = chain->args->shape;
    int64_t period = shape[INNER] * (reading == READ_REPEATED ? shape[INNER - 1] : 1);
    int64_t within = start % period;
    return within >= chain->block_length && within + count <= period;
}

/* Collects the input's elements for `count` outputs from `start` on, a row at a time. */
static void collect(const Chain *chain, const ChainInput *input, int64_t start, int64_t count,
                    float *target) {
    const int64_t *shape = chain->args->shape, *strides = input->strides;
    const char *data = at(chain->run, input->data);
    int64_t position[CHAIN_RANK] = {0}, offset = 0, size = size_of_type((ElementType)input->type);
    for (int axis = INNER; start; start /= shape[axis--]) {
        position[axis] = start % shape[axis];
        offset += position[axis] * strides[axis];
    }
    while (count) {
        int64_t length = min_of(count, shape[INNER] - position[INNER]);
        to_floats((ElementType)input->type, data + offset * size, strides[INNER], target, length);
        target += length;
        count -= length;
        offset -= position[INNER] * strides[INNER];
        position[INNER] = 0;
        for (int axis = INNER - 1; axis >= 0; axis--) {
            offset += strides[axis];
            if (++position[axis] < shape[axis]) break;
            offset -= shape[axis] * strides[axis];
            position[axis] = 0;
        }
    }
}

INLINE Vector truth(Ints mask) { return choose(mask, splat(1.0f), splat(0.0f)); }

INLINE Vector compute(Opcode opcode, Vector a, Vector b, Vector c) {
    switch (opcode) {
    case OP_ADD: return a + b;
    case OP_SUB: return a - b;
    case OP_MUL: return a * b;
    case OP_DIV: return a / b;
    case OP_MIN: return smaller(a, b);
    case OP_MAX: return larger(a, b);
    case OP_PRELU: return choose(a < 0.0f, a * b, a);
    case OP_EQUAL: return truth(a == b);
    case OP_DIFFER: return truth(a != b);
    case OP_LESS: return truth(a < b);
    case OP_LESS_OR_EQUAL: return truth(a <= b);
    case OP_WHERE: return choose(a != 0.0f, b, c);
    case OP_UNARY: break;
    }
    return a;
}

typedef struct {
    const float *a, *b, *c;
    float *target;
    int64_t count;
} Operands;

INLINE void map(Opcode opcode, Operands on) {
    int64_t i = 0;
#pragma GCC unroll 2
    for (; i + LANES <= on.count; i += LANES)
        store(on.target + i, compute(opcode, load(on.a + i), load(on.b + i), load(on.c + i)));
    if (i < on.count) {
        int64_t n = on.count - i;
        Vector a = load_some(on.a + i, n), b = load_some(on.b + i, n), c = load_some(on.c + i, n);
        store_some(on.target + i, compute(opcode, a, b, c), n);
    }
}

static void execute(const Instruction *instruction, Operands on) {
    switch ((Opcode)instruction->opcode) {
    case OP_UNARY: apply_unary(&instruction->unary, on.a, on.target, 1, on.count, 0); break;
    case OP_ADD: map(OP_ADD, on); break;
    case OP_SUB: map(OP_SUB, on); break;
    case OP_MUL: map(OP_MUL, on); break;
    case OP_DIV: map(OP_DIV, on); break;
    case OP_MIN: map(OP_MIN, on); break;
    case OP_MAX: map(OP_MAX, on); break;
    case OP_PRELU: map(OP_PRELU, on); break;
    case OP_EQUAL: map(OP_EQUAL, on); break;
    case OP_DIFFER: map(OP_DIFFER, on); break;
    case OP_LESS: map(OP_LESS, on); break;
    case OP_LESS_OR_EQUAL: map(OP_LESS_OR_EQUAL, on); break;
    case OP_WHERE: map(OP_WHERE, on); break;
    }
}

/* Runs the program on the inputs that `registers` point to. A float result skips `blocks`. */
static void run_program(const Chain *chain, const float **registers, float blocks[][BLOCK],
                        int64_t start, int64_t count) {
    const ChainArgs *args = chain->args;
    const Instruction *instructions = at(chain->run, args->instructions);
    ElementType type = (ElementType)args->output_type;
    void *output = (char *)at(chain->run, args->output) + start * size_of_type(type);
    int64_t last = args->input_count + args->instruction_count - 1;
    for (int64_t r = args->input_count; r <= last; r++) {
        const Instruction *instruction = &instructions[r - args->input_count];
        const int64_t *operands = instruction->operands;
        float *target = r == last && type == TYPE_FLOAT32 ? output : blocks[r];
        execute(instruction, (Operands){registers[operands[0]], registers[operands[1]],
                                        registers[operands[2]], target, count});
        registers[r] = target;
    }
    if (registers[last] != output) from_floats(type, registers[last], output, count);
}

static void chain_range(const void *context, int64_t begin, int64_t end, int thread) {
    const Chain *chain = context;
    const ChainArgs *args = chain->args;
    alignas(64) float blocks[REGISTERS][BLOCK];
    const float *registers[REGISTERS];
    (void)thread;
    for (int64_t block = begin; block < end; block++) {
        int64_t start = block * chain->block_length;
        int64_t count = min_of(chain->block_length, chain->total - start);
        for (int64_t i = 0; i < args->input_count; i++) {
            const ChainInput *input = &args->inputs[i];
            const void *data = at(chain->run, input->data);
            Reading reading = chain->readings[i];
            if ((reading == READ_REPEATED || reading == READ_PER_ROW) &&
                (block == begin || !is_as_before(chain, reading, start, count)))
                reading = READ_SCATTERED;
            if (reading == READ_SCATTERED) collect(chain, input, start, count, blocks[i]);
            if (reading == READ_SCALAR && block == begin)
                to_floats((ElementType)input->type, data, 0, blocks[i], count);
            registers[i] = reading == READ_IN_PLACE ? (const float *)data + start : blocks[i];
        }
        run_program(chain, registers, blocks, start, count);
    }
}

Status epkit_chain(const ChainArgs *args, Run *run) {
    Chain chain = {.args = args, .run = run, .total = 1, .block_length = BLOCK};
    for (int axis = 0; axis < CHAIN_RANK; axis++) chain.total *= args->shape[axis];
    if (!chain.total) return STATUS_OK;
    for (int64_t i = 0; i < args->input_count; i++) {
        chain.readings[i] = reading_of(args, &args->inputs[i]);
        if (chain.readings[i] == READ_REPEATED)
            chain.block_length = length_in_rows(args->shape[INNER]);
    }
    double nanoseconds = 50.0 * (double)(args->input_count + args->instruction_count);
    return run_ranges(run, ceil_div(chain.total, chain.block_length), nanoseconds, chain_range,
                      &chain);
}
