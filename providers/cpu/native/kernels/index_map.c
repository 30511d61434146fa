/* One elementwise operator on integers, a block at a time. The compiler vectorizes the loops. */
#include "kernels/indices.h"

enum { BLOCK = 256, LAST = INDEX_RANK - 1 };

typedef struct {
    const IndexMapArgs *args;
    const Run *run;
    int64_t blocks; /* in a row */
} Map;

static void read_block(const void *source, int64_t type, int64_t offset, int64_t stride,
                       int64_t *restrict block, int64_t count) {
    if (stride == 0) {
        int64_t value = read_integer(source, type, offset);
        for (int64_t i = 0; i < count; i++) block[i] = value;
    } else if (stride == 1) {
        for (int64_t i = 0; i < count; i++) block[i] = read_integer(source, type, offset + i);
    } else {
        for (int64_t i = 0; i < count; i++)
            block[i] = read_integer(source, type, offset + i * stride);
    }
}

INLINE int64_t applied(IndexOpcode opcode, const int64_t *a, const int64_t *b, const int64_t *c) {
    switch (opcode) {
    case INDEX_COPY: return *a;
    case INDEX_ADD: return (int64_t)((uint64_t)*a + (uint64_t)*b);
    case INDEX_SUB: return (int64_t)((uint64_t)*a - (uint64_t)*b);
    case INDEX_MUL: return (int64_t)((uint64_t)*a * (uint64_t)*b);
    case INDEX_DIV: return *a / *b;
    case INDEX_REMAINDER: return *a % *b;
    case INDEX_MODULO: return *a % *b + (*a % *b < 0 ? *b : 0);
    case INDEX_CLIP: return min_of(max_of(*a, *b), *c);
    case INDEX_MIN: return min_of(*a, *b);
    case INDEX_MAX: return max_of(*a, *b);
    case INDEX_NEG: return (int64_t)-(uint64_t)*a;
    case INDEX_ABS: return *a < 0 ? (int64_t)-(uint64_t)*a : *a;
    case INDEX_EQUAL: return *a == *b;
    case INDEX_LESS: return *a < *b;
    case INDEX_LESS_OR_EQUAL: return *a <= *b;
    case INDEX_WHERE: return *a ? *b : *c;
    }
    return 0;
}

INLINE void apply_fixed(IndexOpcode opcode, int64_t blocks[3][BLOCK], int64_t count) {
    for (int64_t i = 0; i < count; i++)
        blocks[0][i] = applied(opcode, &blocks[0][i], &blocks[1][i], &blocks[2][i]);
}

/* Unrolled, this has a loop of its own for each opcode. */
static void apply(int64_t opcode, int64_t blocks[3][BLOCK], int64_t count) {
#pragma GCC unroll 32
    for (int fixed = INDEX_COPY; fixed <= INDEX_WHERE; fixed++)
        if (fixed == opcode) apply_fixed((IndexOpcode)fixed, blocks, count);
}

static void map_range(const void *context, int64_t begin, int64_t end, int thread) {
    const Map *job = context;
    const IndexMapArgs *args = job->args;
    const int64_t width = args->shape[LAST], type = args->output_type;
    void *output = at(job->run, args->output);
    (void)thread;
    for (int64_t index = begin; index < end; index++) {
        int64_t row = index / job->blocks, place[INDEX_RANK], blocks[3][BLOCK];
        place[LAST] = index % job->blocks * BLOCK;
        for (int64_t axis = LAST - 1, rest = row; axis >= 0; rest /= args->shape[axis--])
            place[axis] = rest % args->shape[axis];
        int64_t count = min_of(BLOCK, width - place[LAST]), start = row * width + place[LAST];
        for (int64_t i = 0; i < args->input_count; i++) {
            const IndexInput *input = &args->inputs[i];
            int64_t offset = 0;
            for (int axis = 0; axis < INDEX_RANK; axis++)
                offset += place[axis] * input->strides[axis];
            read_block(at(job->run, input->data), input->type, offset, input->strides[LAST],
                       blocks[i], count);
        }
        apply(args->opcode, blocks, count);
        for (int64_t i = 0; i < count; i++)
            write_integer(output, type, start + i, (uint64_t)blocks[0][i]);
    }
}

Status epkit_index_map(const IndexMapArgs *args, Run *run) {
    Map job = {args, run, ceil_div(args->shape[LAST], BLOCK)};
    int64_t count = job.blocks;
    for (int axis = 0; axis < LAST; axis++) count *= args->shape[axis];
    return run_ranges(run, count, 30 + 0.5 * (double)min_of(args->shape[LAST], BLOCK), map_range,
                      &job);
}
