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
} ForestArgs;

Status epkit_forest(const ForestArgs *args, Run *run);
