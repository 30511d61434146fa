/* Numbers from one representation to another, where a chain cannot do it. */
#pragma once
#include "abi/common.h"

/* Each byte selects two floats from a table, which the peak of its block then multiplies. */
typedef struct {
    Ref codes;
    Ref pairs; /* [256][2] */
    Ref peaks;
    Ref output;
    int64_t bytes;
    int64_t block_bytes;
} DecodePairsArgs;

Status epkit_decode_pairs(const DecodePairsArgs *args, Run *run);
