/* Mixtures of experts. Each choice of an expert by a token has a slot, and an expert's slots are
 * consecutive. */
#pragma once
#include "abi/blockwise.h"
#include "abi/products.h"

/* Takes each token's best logits. A NaN beats any number, and the later expert wins ties. */
typedef struct {
    Ref logits; /* [token][expert] */
    Ref given;  /* optional: shares in place of the softmax of the logits */
    Ref shares; /* [token][choice] */
    Ref slots;  /* [token][choice] of int64, as are the rest */
    Ref owners; /* the token of each slot */
    Ref starts; /* each expert's first slot, and then how many there are */
    int64_t tokens;
    int64_t experts;
    int64_t choices;
    int64_t normalizes;
} RouteArgs;

Status epkit_route(const RouteArgs *args, Run *run);

/* A token's output is the sum of its slots' rows, each times its share. */
typedef struct {
    Ref rows;
    Ref shares;
    Ref slots;
    Ref output;
    int64_t tokens;
    int64_t choices;
    int64_t width;
} MixArgs;

Status epkit_mix(const MixArgs *args, Run *run);

/* A product for each expert, of its own slots' rows. The packed matrices lie `matrix_step` elements
 * apart, and a bias has a row for each. */
typedef struct {
    Ref starts;
    int64_t count;
    int64_t matrix_step;
} Experts;

typedef struct {
    Experts experts;
    int64_t rounds_rows; /* to 8 bits */
    BlockMatMulArgs product;
} RoutedBlockMatMulArgs;

Status epkit_routed_block_matmul(const RoutedBlockMatMulArgs *args, Run *run);

typedef struct {
    Experts experts;
    MatMulArgs product;
} RoutedMatMulArgs;

Status epkit_routed_matmul(const RoutedMatMulArgs *args, Run *run);
