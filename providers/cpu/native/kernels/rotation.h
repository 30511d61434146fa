/* Rotary position embedding of one head of one token. */
#pragma once
#include "abi/tokens.h"
#include "runtime/run.h"

INLINE float *token_of(const Run *run, const Matrices *matrices, int64_t batch, int64_t head,
                       int64_t token) {
    return (float *)at(run, matrices->data) + batch * matrices->batch + head * matrices->head +
           token * matrices->row;
}

/* Copies `size` floats, turned as the tables' row `position` says. */
void rotate_head(const Run *run, const Rotation *rotation, int64_t position, const float *source,
                 float *target, int64_t size);
