/* Positions: counting them off, and reading and writing at them. */
#pragma once
#include "abi/common.h"

enum { INDEX_TUPLE = 8 };

typedef struct {
    Ref output;
    int64_t type;
    int64_t count;
    int64_t start;
    int64_t step;
} IndexRangeArgs;

Status epkit_index_range(const IndexRangeArgs *args, Run *run);

/* A table of [outer][sizes...][inner][row_bytes], and places in it: [outer][count][inner][axes]. */
typedef struct {
    Ref table;
    Ref indices;
    Ref points; /* a row for each place */
    int64_t index_type;
    int64_t type; /* of the elements, and how they are combined, if they are */
    int64_t kind;
    int64_t outer;
    int64_t count;
    int64_t inner;
    int64_t row_bytes;
    int64_t axes;
    int64_t sizes[INDEX_TUPLE];
} PointsArgs;

Status epkit_gather_points(const PointsArgs *args, Run *run);
Status epkit_scatter_points(const PointsArgs *args, Run *run);
Status epkit_combine_points(const PointsArgs *args, Run *run);
