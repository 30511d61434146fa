/* Kernels that move elements of 1, 2, 4 or 8 bytes, whatever their type. */
#pragma once
#include "abi/common.h"

typedef struct {
    int64_t count;
    int64_t source;
    int64_t target;
} CopyAxis;

typedef struct {
    Ref source;
    Ref target;
    int64_t element_size;
    CopyAxis down;
    CopyAxis across; /* the innermost axis */
    int64_t outer_rank;
    CopyAxis outer[62]; /* last, so that a step holds only as many as it has */
} CopyArgs;

Status epkit_copy(const CopyArgs *args, Run *run);

/* Adds floats to a target that may overlap itself, but not along the first outer axis. */
Status epkit_overlap_add(const CopyArgs *args, Run *run);

/* [outer][size][row_bytes] to [outer][count][row_bytes]. */
typedef struct {
    Ref table;
    Ref indices;
    Ref output;
    int64_t index_type;
    int64_t outer;
    int64_t size;
    int64_t count;
    int64_t row_bytes;
} GatherArgs;

Status epkit_gather(const GatherArgs *args, Run *run);

/* Dense matrices, with zeros on one side of a diagonal, counted upwards from the main one. */
typedef struct {
    Ref input;
    Ref output;
    int64_t element_size;
    int64_t matrices;
    int64_t rows;
    int64_t columns;
    int64_t diagonal;
    int64_t is_upper; /* the side that is kept */
} TriangleArgs;

Status epkit_triangle(const TriangleArgs *args, Run *run);
