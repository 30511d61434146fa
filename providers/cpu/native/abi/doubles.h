/* Matrix products of float64. */
#pragma once
#include "abi/common.h"

typedef struct {
    Ref data;
    int64_t strides[3]; /* of the matrices, their rows and their columns */
} DoubleMatrices;

typedef struct {
    DoubleMatrices left;
    DoubleMatrices right;
    Ref output; /* dense */
    int64_t matrices;
    int64_t rows;
    int64_t depth;
    int64_t columns;
} DoubleMatMulArgs;

Status epkit_double_matmul(const DoubleMatMulArgs *args, Run *run);
