/* Kernels that work along dense rows. */
#pragma once
#include "abi/common.h"

typedef struct {
    Ref input;
    Ref output;
    int64_t rows;
    int64_t width;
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

typedef enum {
    REDUCE_SUM,
    REDUCE_MEAN,
    REDUCE_SUM_SQUARE,
    REDUCE_SUM_MAGNITUDE,
    REDUCE_MAX,
    REDUCE_MIN
} ReduceKind;

/* [outer][length][inner] to [outer][inner]. */
typedef struct {
    Ref input;
    Ref output;
    int64_t outer;
    int64_t length;
    int64_t inner;
    int64_t kind;
} ReduceArgs;

Status epkit_reduce(const ReduceArgs *args, Run *run);

/* [outer][length][inner] to int64 [outer][inner]. A NaN beats any number, and the first wins ties.
 */
typedef struct {
    Ref input;
    Ref output;
    int64_t outer;
    int64_t length; /* from 1 to 2^24, which floats count exactly */
    int64_t inner;
    double sign; /* 1 finds the largest, -1 the smallest */
} FindExtremeArgs;

Status epkit_find_extreme(const FindExtremeArgs *args, Run *run);

/* Along the middle axis of [outer][length][inner]. */
typedef struct {
    Ref input;
    Ref output;
    int64_t outer;
    int64_t length;
    int64_t inner;
} RunningSumArgs;

Status epkit_running_sum(const RunningSumArgs *args, Run *run);

/* The best `k` of each row, in order. NaN ranks above every number, and the first wins ties. */
typedef struct {
    Ref input;
    Ref values;
    Ref positions; /* int64 */
    int64_t rows;
    int64_t width; /* below 2^32 */
    int64_t k;
    int64_t takes_largest;
} TopKArgs;

Status epkit_top_k(const TopKArgs *args, Run *run);
