/* Standardizes each group of channels of each image, and then scales and shifts it. */
#pragma once
#include "abi/common.h"

typedef struct {
    Ref input; /* dense, as is the output */
    Ref output;
    Ref scale;
    Ref bias;
    Ref moments; /* room for [images][chunks][2][channels] floats */
    int64_t images;
    int64_t groups;
    int64_t channels;
    int64_t pixels;
    int64_t chunk; /* pixels that are measured together */
    int64_t channels_last;
    double epsilon;
    Epilogue epilogue; /* only with channels last */
} GroupNormArgs;

Status epkit_group_norm(const GroupNormArgs *args, Run *run);
