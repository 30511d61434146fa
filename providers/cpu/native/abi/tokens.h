/* What a transformer does to its tokens before they attend: embedding, rotation and caching. */
#pragma once
#include "abi/attention.h"

/* Turns pairs of a head's leading elements, one for each column of the tables. */
typedef struct {
    Ref cos; /* [rows][pairs], as are the sines */
    Ref sin;
    int64_t rows;
    int64_t pairs; /* 0 turns nothing */
    int64_t interleaved;
} Rotation;

/* Token t of batch item b takes the tables' row `b * batch_step + t * token_step`, plus its element
 * of `positions` if there are any. All matrices here have adjacent columns. */
typedef struct {
    Matrices input;
    Matrices output;
    Rotation rotation;
    Matrices positions; /* optional, of 64-bit integers; a row is a token */
    int64_t batch_step;
    int64_t token_step;
    int64_t batches;
    int64_t heads;
    int64_t tokens;
    int64_t size;
} RotateArgs;

Status epkit_rotate(const RotateArgs *args, Run *run);

/* The first half of GroupQueryAttention. Each present cache gets the rows of the past one that are
 * in use, then the new tokens, then zeros. One that lies on its past gets only the new tokens.
 * Queries and new keys are rotated. */
typedef struct {
    Matrices query;
    Matrices rotated;  /* optional: the queries' target */
    Matrices fresh[2]; /* keys, then values */
    Matrices past[2];
    Matrices present[2];
    Rotation rotation;
    Ref last_positions; /* a 32-bit integer for each batch item */
    Ref positions;      /* optional: [batches][tokens] 64-bit integers */
    Ref ends;           /* gets each batch item's length, as attention's Reach reads it */
    int64_t batches;
    int64_t kv_heads;
    int64_t group;
    int64_t tokens;
    int64_t size;
    int64_t past_rows;
    int64_t present_rows;
    int64_t total; /* no batch item is longer; at least `tokens`, and at most `present_rows` */
} ExtendCacheArgs;

Status epkit_extend_cache(const ExtendCacheArgs *args, Run *run);

/* Copies a dense cache, unless the present one lies on the past one. */
typedef struct {
    Ref past;
    Ref present;
    int64_t bytes;
} CarryCacheArgs;

Status epkit_carry_cache(const CarryCacheArgs *args, Run *run);

typedef struct {
    Ref table;
    int64_t rows;
    Ref ids; /* 32-bit integers. Without them, a token takes the row of its position */
    int64_t batch_stride;
} Lookup;

/* The sum of a row from each table, for each token. */
typedef struct {
    Ref output;
    Ref mask;    /* optional: [batches][tokens] 32-bit integers */
    Ref lengths; /* gets the number of ones in each row of the mask */
    int64_t batches;
    int64_t tokens;
    int64_t width;
    int64_t count;
    Lookup lookups[3];
} EmbedArgs;

Status epkit_embed(const EmbedArgs *args, Run *run);
