#include <stdalign.h>
#include <stdatomic.h>

#include "kernels/convert.h"
#include "kernels/instruction.h"
#include "kernels/patch.h"
#include "kernels/unary.h"

enum { REGISTERS = CHAIN_INPUTS + CHAIN_INSTRUCTIONS, INNER = CHAIN_RANK - 1 };
/* The registers share what the nearest cache holds, unless that would make blocks too short. */
enum { CACHED_BYTES = 30720, SHORTEST_REGISTER = 2048, WHOLE_VECTORS = 64 };

/* A block is `step` places along the `axis`, with all that lies inside them. */
typedef struct {
    const ChainArgs *args;
    const Run *run;
    const Instruction *instructions;
    int axis;
    int64_t step, steps, inside;
    int64_t register_bytes;
    bool is_in_place[CHAIN_INPUTS];
    bool is_single[REGISTERS]; /* whether one vector stands for the whole block */
    atomic_bool *has_divided_by_zero;
} Chain;

/* What one thread's registers hold. */
typedef struct {
    alignas(64) char room[REGISTERS * SHORTEST_REGISTER];
    const void *contents[REGISTERS];
    const char *origins[CHAIN_INPUTS]; /* from where each input was last collected */
    int64_t lengths[CHAIN_INPUTS];
} Registers;

/* Copies `length` places along an axis of the input, and returns the end of the copy. */
static char *collect(const Chain *chain, const ChainInput *input, int axis, int64_t length,
                     const char *source, char *target) {
    const int64_t *shape = chain->args->shape, *strides = input->strides;
    const int64_t size = input->element_size;
    if (axis < INNER - 1) {
        for (int64_t i = 0; i < length; i++, source += strides[axis] * size)
            target = collect(chain, input, axis + 1, shape[axis + 1], source, target);
        return target;
    }
    int64_t rows = axis == INNER ? 1 : length, width = axis == INNER ? length : shape[INNER];
    Patch patch = {source, target, {rows, strides[INNER - 1], width}, {width, strides[INNER], 1}};
    copy_patch(&patch, size);
    return target + rows * width * size;
}

/* An input that is broadcast often gives a block what it gave the one before. */
static void read_input(const Chain *chain, Registers *registers, int64_t i, const int64_t *position,
                       int64_t length) {
    const ChainInput *input = &chain->args->inputs[i];
    int64_t offset = 0;
    for (int axis = 0; axis <= chain->axis; axis++) offset += position[axis] * input->strides[axis];
    const char *source = (const char *)at(chain->run, input->data) + offset * input->element_size;
    char *room = registers->room + i * chain->register_bytes;
    registers->contents[i] = chain->is_in_place[i] ? source : room;
    if (chain->is_in_place[i]) return;
    if (chain->is_single[i]) {
        store((float *)room, splat(*(const float *)source));
        return;
    }
    if (source == registers->origins[i] && length <= registers->lengths[i]) return;
    collect(chain, input, chain->axis, length, source, room);
    registers->origins[i] = source;
    registers->lengths[i] = length;
}

INLINE void select_fixed(ElementType type, const uint8_t *condition, const void *yes,
                         const void *no, void *restrict target, int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        int64_t a = integer_at(type, yes, i), b = integer_at(type, no, i);
        put_integer(type, target, i, (uint64_t)(condition[i] ? a : b));
    }
}

static void select_elements(int64_t size, Operands on) {
    if (size == 1) select_fixed(TYPE_INT8, on.a, on.b, on.c, on.target, on.count);
    else if (size == 2) select_fixed(TYPE_INT16, on.a, on.b, on.c, on.target, on.count);
    else if (size == 4) select_fixed(TYPE_INT32, on.a, on.b, on.c, on.target, on.count);
    else select_fixed(TYPE_INT64, on.a, on.b, on.c, on.target, on.count);
}

static void execute(const Chain *chain, const Instruction *instruction, const Operands *on) {
    const Opcode opcode = (Opcode)instruction->opcode;
    const ElementType type = (ElementType)instruction->type;
    const ElementType result = (ElementType)instruction->result_type;
    if (opcode == OP_UNARY && type == TYPE_FLOAT64)
        apply_to_doubles((UnaryKind)instruction->unary.kind, on);
    else if (opcode == OP_UNARY)
        apply_unary(&instruction->unary, on->a, on->target, 1, on->count, 0);
    else if (opcode == OP_CAST) convert(type, result, on->a, on->target, on->count);
    else if (opcode == OP_QUANTIZE) quantize_block(result, on);
    else if (opcode == OP_DEQUANTIZE) dequantize_block(type, on);
    else if (opcode == OP_WHERE) select_elements(size_of_type(type), *on);
    else if (is_real(type)) compute_reals(opcode, type, on);
    else if (opcode < OP_DIV) compute_integers(opcode, type, on);
    else if (!divide_integers(opcode, type, on)) atomic_store(chain->has_divided_by_zero, true);
}

static void run_program(const Chain *chain, Registers *registers, int64_t start, int64_t count) {
    const ChainArgs *args = chain->args;
    const void **contents = registers->contents;
    for (int64_t i = 0; i < args->instruction_count; i++) {
        const Instruction *instruction = &chain->instructions[i];
        const int64_t *operands = instruction->operands, own = args->input_count + i;
        char *target = registers->room + own * chain->register_bytes;
        if (i == args->instruction_count - 1)
            target = (char *)at(chain->run, args->output) +
                     start * size_of_type((ElementType)instruction->result_type);
        const int64_t a = operands[0], b = operands[1], c = operands[2];
        Operands on = {contents[a],
                       contents[b],
                       contents[c],
                       target,
                       count,
                       chain->is_single[a] - 1,
                       chain->is_single[b] - 1,
                       chain->is_single[c] - 1};
        execute(chain, instruction, &on);
        contents[own] = target;
    }
}

static void chain_range(const void *context, int64_t begin, int64_t end, int thread) {
    const Chain *chain = context;
    const int64_t *shape = chain->args->shape, size = shape[chain->axis];
    Registers registers;
    int64_t position[CHAIN_RANK] = {0}, line = begin / chain->steps;
    (void)thread;
    for (int i = 0; i < CHAIN_INPUTS; i++) registers.origins[i] = NULL;
    position[chain->axis] = begin % chain->steps * chain->step;
    int64_t start = (line * size + position[chain->axis]) * chain->inside;
    for (int axis = chain->axis - 1; line; line /= shape[axis--])
        position[axis] = line % shape[axis];
    for (int64_t block = begin; block < end; block++) {
        const int64_t length = min_of(chain->step, size - position[chain->axis]);
        for (int64_t i = 0; i < chain->args->input_count; i++)
            read_input(chain, &registers, i, position, length);
        run_program(chain, &registers, start, length * chain->inside);
        start += length * chain->inside;
        position[chain->axis] += length;
        for (int axis = chain->axis; axis && position[axis] == shape[axis]; position[--axis]++)
            position[axis] = 0;
    }
}

static int64_t widest_element(const Chain *chain) {
    int64_t widest = 1;
    for (int64_t i = 0; i < chain->args->input_count; i++)
        widest = max_of(widest, chain->args->inputs[i].element_size);
    for (int64_t i = 0; i < chain->args->instruction_count; i++)
        widest = max_of(widest, size_of_type((ElementType)chain->instructions[i].result_type));
    return widest;
}

/* As many of the inner axes as a register holds, and if possible whole vectors too. */
static void choose_blocks(Chain *chain) {
    const int64_t *shape = chain->args->shape;
    const int64_t capacity = chain->register_bytes / widest_element(chain);
    chain->inside = 1;
    for (chain->axis = INNER; chain->axis && chain->inside * shape[chain->axis] <= capacity;)
        chain->inside *= shape[chain->axis--];
    while (chain->axis < INNER && shape[chain->axis] == 1) chain->inside /= shape[++chain->axis];
    int64_t most = capacity / chain->inside, unit = 1;
    while (unit * chain->inside % WHOLE_VECTORS && 2 * unit <= most) unit *= 2;
    chain->step = most / unit * unit;
    chain->steps = ceil_div(shape[chain->axis], chain->step);
}

static bool lies_as_a_block(const Chain *chain, const ChainInput *input) {
    int64_t expected = 1;
    for (int axis = INNER; axis >= chain->axis; expected *= chain->args->shape[axis--]) {
        int64_t length = axis == chain->axis ? chain->step : chain->args->shape[axis];
        if (length > 1 && input->strides[axis] != expected) return false;
    }
    return true;
}

static bool can_be_single(const Chain *chain, int64_t input) {
    const ChainArgs *args = chain->args;
    if (args->inputs[input].element_size != sizeof(float)) return false;
    for (int axis = chain->axis; axis < CHAIN_RANK; axis++)
        if (args->shape[axis] > 1 && args->inputs[input].strides[axis]) return false;
    for (int64_t i = 0; i < args->instruction_count; i++) {
        const int64_t *operands = chain->instructions[i].operands;
        const bool reads = operands[0] == input || operands[1] == input || operands[2] == input;
        if (reads && !takes_single_numbers(&chain->instructions[i])) return false;
    }
    return true;
}

Status epkit_chain(const ChainArgs *args, Run *run) {
    for (int axis = 0; axis < CHAIN_RANK; axis++)
        if (!args->shape[axis]) return STATUS_OK;
    atomic_bool has_divided_by_zero = false;
    const int64_t share = CACHED_BYTES / (args->input_count + args->instruction_count - 1);
    Chain chain = {.args = args,
                   .run = run,
                   .instructions = at(run, args->instructions),
                   .register_bytes = max_of(share - share % 512, SHORTEST_REGISTER),
                   .has_divided_by_zero = &has_divided_by_zero};
    choose_blocks(&chain);
    for (int64_t i = 0; i < args->input_count; i++) {
        chain.is_in_place[i] = lies_as_a_block(&chain, &args->inputs[i]);
        chain.is_single[i] = !chain.is_in_place[i] && can_be_single(&chain, i);
    }
    int64_t blocks = chain.steps;
    for (int axis = 0; axis < chain.axis; axis++) blocks *= args->shape[axis];
    int64_t elements = min_of(chain.step, args->shape[chain.axis]) * chain.inside;
    double nanoseconds =
        (5 + 0.1 * (double)elements) * (double)(args->input_count + args->instruction_count);
    Status status = run_ranges(run, blocks, nanoseconds, chain_range, &chain);
    return has_divided_by_zero ? STATUS_DIVISION_BY_ZERO : status;
}
