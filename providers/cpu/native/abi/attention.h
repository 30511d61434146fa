/* softmax(query * key * scale, masked) * value, with no tensor of scores and no transposes. */
#pragma once
#include "abi/common.h"

/* A matrix for each batch item and head. */
typedef struct {
    Ref data;
    int64_t batch;
    int64_t head;
    int64_t row;
    int64_t column;
} Matrices;

typedef struct {
    Matrices query;  /* [queries][depth], with adjacent columns */
    Matrices key;    /* [depth][keys] */
    Matrices value;  /* [keys][width] */
    Matrices output; /* [queries][width], with adjacent columns */
    Matrices keep;   /* optional, of bools: where false, the score is `fill` */
    Matrices bias;   /* optional, added last; its column stride is 1 or 0 */
    int64_t batches;
    int64_t heads;
    int64_t queries;
    int64_t keys;
    int64_t depth;
    int64_t width;
    double scale;
    double fill;
    int64_t nan_to_zero; /* whether a row of probabilities that is NaN counts as zeros */
    Scratch scratch;     /* packed key, packed value, and `tile_rows` padded rows of scores */
} AttentionArgs;

Status epkit_attention(const AttentionArgs *args, Run *run);
