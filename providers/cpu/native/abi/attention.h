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

/* Which keys a query sees: from `before` below its position to `after` above it. The others are
 * skipped. Query i is at `start + i`. With `ends`, the last query is at the last key in use; but
 * the first is not below `start`, and none is past that key. */
typedef struct {
    Ref ends; /* optional: how many keys each batch item uses, as 64-bit integers */
    int64_t start;
    int64_t before;
    int64_t after;
} Reach;

/* What one row of a mask does at its two ends. Causal masks and padding are all in this. */
typedef struct {
    int64_t clear;  /* the keys before this are left as they are */
    int64_t buried; /* from this on, keys are filled, or get a bias of -10000 or less */
} MaskRow;

typedef struct {
    Matrices mask; /* its column stride is 1 or 0 */
    Ref output;    /* a MaskRow for each row */
    int64_t type;  /* bools are a `keep`, and floats a `bias` */
    int64_t is_inverted;
    int64_t batches;
    int64_t heads;
    int64_t rows;
    int64_t keys;
} SurveyMaskArgs;

Status epkit_survey_mask(const SurveyMaskArgs *args, Run *run);

/* What becomes of scores that are not finite. */
typedef enum {
    SCORES_PLAIN,       /* whatever the formula gives */
    SCORES_NAN_TO_ZERO, /* a row of probabilities that is NaN counts as zeros */
    SCORES_HIDING       /* a bias of -inf hides even a NaN, and a query that sees nothing gives 0 */
} ScoreRule;

typedef struct {
    Matrices query;  /* [queries][depth], with adjacent columns */
    Matrices key;    /* [keys][depth] */
    Matrices value;  /* [keys][width] */
    Matrices output; /* [queries][width], with adjacent columns */
    Matrices keep;   /* optional, of bools: where false, the score is `fill` */
    Matrices bias;   /* optional, added last. The column stride of both masks is 1 or 0 */
    Matrices survey; /* optional, if there is one mask: its MaskRows, as two words each */
    Ref sinks;       /* optional: for each head, the score of one more key, whose value is 0 */
    int64_t batches;
    int64_t heads;
    int64_t group; /* adjacent heads that share their keys and values */
    int64_t queries;
    int64_t keys;
    int64_t depth;
    int64_t width;
    double scale;
    double softcap; /* if positive, scores are bent to stay within it, before any mask */
    double fill;
    int64_t keep_is_inverted;
    int64_t rule;
    Reach reach;
    /* Up to a third of a vector of queries are narrow, and cut their keys into segments: one for
     * each 128, and 16 at most. Scratch is (depth + 3 * width + 96) * 64 floats, and a segment's
     * scores for a group's narrow queries. */
    Scratch scratch;
    Ref partials; /* 16 floats more than the width in sixteens, for each narrow row and segment */
} AttentionArgs;

Status epkit_attention(const AttentionArgs *args, Run *run);
