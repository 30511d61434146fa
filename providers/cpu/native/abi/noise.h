/* Random floats that no seed asks to repeat. Each call takes a new key from the system. */
#pragma once
#include "abi/common.h"

typedef struct {
    Ref output;
    int64_t count;
    double mean;
    double scale;
} NormalNoiseArgs;

Status epkit_normal_noise(const NormalNoiseArgs *args, Run *run);
