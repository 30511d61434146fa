/* The integer tensors from which models make their positions and masks. Arithmetic wraps around. */
#pragma once
#include "abi/common.h"

enum { INDEX_RANK = 4, INDEX_TUPLE = 8 };

typedef enum {
    INDEX_COPY,
    INDEX_ADD,
    INDEX_SUB,
    INDEX_MUL,
    INDEX_DIV, /* towards zero. The divisor of these three is positive. */
    INDEX_REMAINDER,
    INDEX_MODULO,
    INDEX_CLIP,
    INDEX_MIN,
    INDEX_MAX,
    INDEX_NEG,
    INDEX_ABS,
    INDEX_EQUAL,
    INDEX_LESS,
    INDEX_LESS_OR_EQUAL,
    INDEX_WHERE
} IndexOpcode;

typedef struct {
    Ref data;
    int64_t type; /* bool, int32 or int64, as is the output */
    int64_t strides[INDEX_RANK];
} IndexInput;

typedef struct {
    Ref output; /* dense */
    int64_t output_type;
    int64_t opcode;
    int64_t shape[INDEX_RANK];
    int64_t input_count;
    IndexInput inputs[3];
} IndexMapArgs;

Status epkit_index_map(const IndexMapArgs *args, Run *run);

typedef struct {
    Ref output;
    int64_t type;
    int64_t count;
    int64_t start;
    int64_t step;
} IndexRangeArgs;

Status epkit_index_range(const IndexRangeArgs *args, Run *run);

/* The sum of each dense row: only the total, or the running sum at every element. */
typedef struct {
    Ref input;
    Ref output;
    int64_t type;
    int64_t rows;
    int64_t width;
    int64_t is_running;
} IndexSumArgs;

Status epkit_index_sum(const IndexSumArgs *args, Run *run);

/* A table of [outer][sizes...][inner][row_bytes], and places in it: [outer][count][inner][axes]. */
typedef struct {
    Ref table;
    Ref indices;
    Ref points; /* a row for each place */
    int64_t index_type;
    int64_t outer;
    int64_t count;
    int64_t inner;
    int64_t row_bytes;
    int64_t axes;
    int64_t sizes[INDEX_TUPLE];
} PointsArgs;

Status epkit_gather_points(const PointsArgs *args, Run *run);
Status epkit_scatter_points(const PointsArgs *args, Run *run);
Status epkit_add_to_points(const PointsArgs *args, Run *run); /* floats */
