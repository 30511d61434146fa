/* Attention as a recurrence. For each token, a head's state S of [key size][value size] becomes
 *     S = gate * S;  S += key^T (rate * (value - key S), or with no rate the value itself)
 * and each of its queries gives scale * query S. All tensors are dense. */
#pragma once
#include "abi/common.h"

typedef struct {
    Ref query;   /* [item][token][query head][key size] */
    Ref key;     /* [item][token][key head][key size] */
    Ref value;   /* [item][token][head][value size] */
    Ref gates;   /* optional: [item][token][gate_width], one for each head or each row of a state */
    Ref rates;   /* optional: [item][token][rate_width], one for each head or one for all */
    Ref past;    /* optional: [item][head][key size][value size] */
    Ref present; /* it may lie on the past */
    Ref output;  /* [item][token][query heads or heads, whichever are more][value size] */
    Scratch scratch; /* four vectors for each row of a state */
    int64_t items;
    int64_t tokens;
    int64_t heads;
    int64_t query_heads;
    int64_t key_heads;
    int64_t key_size;
    int64_t value_size;
    int64_t gate_width;
    int64_t rate_width;
    double scale;
} LinearAttentionArgs;

Status epkit_linear_attention(const LinearAttentionArgs *args, Run *run);
