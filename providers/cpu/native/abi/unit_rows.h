/* Dividing each dense row by its norm, unless that is 0. */
#pragma once
#include "abi/common.h"

typedef enum { ROW_NORM_MAX, ROW_NORM_L1, ROW_NORM_L2 } RowNorm; /* MAX keeps its sign */

typedef struct {
    Ref input;
    Ref output;
    int64_t rows;
    int64_t width;
    int64_t norm;
} UnitRowsArgs;

Status epkit_unit_rows(const UnitRowsArgs *args, Run *run);
