/* Counting the n-grams of a pool, in rows of tokens or in texts that are cut into tokens. */
#pragma once
#include "abi/strings.h"

enum { NGRAM_WINDOW = 1024, TOKEN_END = 0xfe };

/* A tree of the n-grams' prefixes. Tokens are numbered from 1, and 0 is any other. */
typedef struct {
    /* From prefix * base + token, where the empty prefix is 0. A value has the longer prefix in its
     * upper half, and in the lower one its column plus 1, if it is an n-gram. */
    KeyTable branches;
    int64_t base;
    int64_t longest;
    int64_t strides; /* the most tokens that an n-gram may span is within NGRAM_WINDOW */
    int64_t width;
} NgramPool;

typedef struct {
    Ref input;       /* int64 [row][length] */
    Ref output;      /* [row][width] */
    KeyTable tokens; /* their numbers */
    NgramPool pool;
    int64_t rows;
    int64_t length;
} CountNgramsArgs;

Status epkit_count_ngrams(const CountNgramsArgs *args, Run *run);

typedef enum { MAY_LEAD = 1, MAY_FOLLOW = 2 } TokenRoles;

/* A token is the leftmost and longest run of characters that have a role. TOKEN_END has none. */
typedef struct {
    Ref members; /* roles, as a byte for each code point. The last, past ASCII, is for all the rest
                  */
    int64_t member_count;
    int64_t least; /* characters */
    int64_t most;
    int64_t starts_at_edge; /* of a word, as RE2's \b has it */
    int64_t ends_at_edge;
} TokenRule;

typedef struct {
    Ref texts;
    Ref starts; /* room for rows + 1 int64 */
    Ref output; /* [row][width] */
    TokenRule rule;
    Vocabulary tokens; /* the first has the number 1 */
    NgramPool pool;
    int64_t rows;
    int64_t padding; /* the token that makes every row as long as the longest, or 0 */
} CountTextNgramsArgs;

Status epkit_count_text_ngrams(const CountTextNgramsArgs *args, Run *run);
