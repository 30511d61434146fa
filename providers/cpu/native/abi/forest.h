/* Tree ensembles: each row goes down every tree, and the votes of its leaves are added up. */
#pragma once
#include "abi/common.h"

/* A leaf is a branch whose children are both itself, so a finished walk can idle among others. */
typedef struct {
    float high;       /* the test passes if the feature is at most this */
    uint32_t feature; /* twice its index, plus 1 if a NaN passes */
    int32_t children[2];
} TreeBranch;

typedef struct {
    float weight;
    int32_t target;
} TreeVote;

enum { SWEEP_VECTORS = 4 }; /* of rows, in one sweep */

/* A tree's leaves are numbered from 0, with those that pass a test before those that fail it. */
typedef struct {
    float high, low;
    int32_t column;
    int32_t missing_passes;
    int32_t first_leaf; /* of its subtree */
    int32_t next_leaf;  /* the first of those that fail */
} SweptBranch;

typedef struct {
    int32_t leaves;
    int32_t targets; /* how many it votes for */
} SweptTree;

/* The same forest, for many rows at once. Each list holds one tree's entries after another's. */
typedef struct {
    Ref trees;
    Ref branches; /* each before its children, and the child that passes before the other */
    Ref targets;  /* int32 */
    Ref weights;  /* [target][leaf], and a spare vector at the very end */
    Ref columns;  /* int32: the features that any branch tests */
    int64_t column_count;
    int64_t least_rows; /* fewer are faster on foot. It is 0 if all are */
    Scratch work;       /* for each row, a double for each target and a float for each column */
} Sweep;

typedef struct {
    Ref input;       /* [row][feature] */
    Ref output;      /* [row][target] */
    Ref branches;    /* TreeBranch, with the leaves last */
    Ref lows;        /* optional: for each branch, the least that passes, in the input's type */
    Ref wide_highs;  /* if the input is of doubles, these stand in for the branches' own */
    Ref roots;       /* int32, for each tree */
    Ref first_votes; /* int32: where each leaf's votes start, and then where the last one's end */
    Ref votes;       /* TreeVote */
    Ref base_values; /* doubles, for each target */
    int64_t rows;
    int64_t features;
    int64_t targets;
    int64_t trees;
    int64_t first_leaf;
    int64_t block_rows;
    double divisor;
    Scratch sums; /* doubles, for a block of rows */
    Sweep sweep;
} ForestArgs;

Status epkit_forest(const ForestArgs *args, Run *run);
