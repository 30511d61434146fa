/* Kernels that work along dense rows, or along other lines. */
#pragma once
#include "abi/common.h"

/* The input lies as [outer][length][inner], and a line runs along its middle axis. */
typedef struct {
    Ref input;
    Ref output;
    int64_t outer;
    int64_t length;
    int64_t inner;
} LinesArgs;

typedef struct {
    LinesArgs lines;
    int64_t logarithm;
} SoftmaxArgs;

Status epkit_softmax(const SoftmaxArgs *args, Run *run);

typedef struct {
    Ref input;
    Ref output;
    Ref scale; /* optional, as is the bias */
    Ref bias;
    int64_t rows;
    int64_t width;
    int64_t centre; /* 1 subtracts the mean (LayerNorm), 0 does not (RMSNorm) */
    double epsilon;
} NormalizeArgs;

Status epkit_normalize(const NormalizeArgs *args, Run *run);

/* Each line gives one element. */
typedef struct {
    LinesArgs lines;
    int64_t type;
    int64_t kind;
} ReduceArgs;

Status epkit_reduce(const ReduceArgs *args, Run *run); /* of float32, but for products */
Status epkit_fold(const ReduceArgs *args, Run *run);   /* sums, products, maxima and minima */

/* Each line gives a position, as int64. A NaN beats any number. */
typedef struct {
    LinesArgs lines; /* of 1 to 2^31 - 1 elements */
    int64_t type;
    int64_t takes_largest;
    int64_t takes_last; /* of those that tie */
} FindExtremeArgs;

Status epkit_find_extreme(const FindExtremeArgs *args, Run *run);

typedef struct {
    LinesArgs lines;
    int64_t type;
    int64_t is_exclusive;
    int64_t is_reversed;
} RunningSumArgs;

Status epkit_running_sum(const RunningSumArgs *args, Run *run);

/* The best `k` of each row, in order. NaN ranks above every number, and the first wins ties. */
typedef struct {
    Ref input;
    Ref values;
    Ref positions;   /* int64 */
    Scratch scratch; /* 16 bytes for each of min(width, 4k + 64) + 32 elements */
    int64_t type;
    int64_t rows;
    int64_t width; /* below 2^32 */
    int64_t k;
    int64_t takes_largest;
} TopKArgs;

Status epkit_top_k(const TopKArgs *args, Run *run); /* of float32 */
Status epkit_top_k_by_heap(const TopKArgs *args, Run *run);
