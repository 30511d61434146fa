/* Counting the n-grams of a pool, in rows of tokens or in texts that are cut into tokens.
 *
 * Texts are UTF-8, each followed by TEXT_END, with TEXT_SLACK bytes after the last. */
#pragma once
#include "abi/keys.h"

enum { NGRAM_WINDOW = 1024, TEXT_END = 0xff, TOKEN_END = 0xfe, TEXT_SLACK = 8 };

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

/* Where each text starts and, last, where another would; and the hash of each. */
typedef struct {
    Ref texts;
    Ref starts; /* int64, as are the hashes */
    Ref hashes;
    int64_t count;
} IndexWordsArgs;

Status epkit_index_words(const IndexWordsArgs *args, Run *run);

/* MurmurHash3's 32 bits for each. */
typedef struct {
    Ref texts;
    Ref output;
    int64_t count;
    int64_t seed;
} MurmurArgs;

Status epkit_murmur(const MurmurArgs *args, Run *run);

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
    Ref words;            /* as texts, by their numbers. The first is a filler */
    Ref word_starts;      /* int64 */
    KeyTable word_hashes; /* to their numbers. Two words may have one key */
    NgramPool pool;
    int64_t rows;
    int64_t padding; /* the token that makes every row as long as the longest, or 0 */
} CountTextNgramsArgs;

Status epkit_count_text_ngrams(const CountTextNgramsArgs *args, Run *run);
