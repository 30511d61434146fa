/* Strings, as Python joins them: UTF-8, each followed by a byte that is in none, and with
 * TEXT_SLACK bytes after the last. Texts end with TEXT_END. Short names are quicker to join with
 * NAME_END, and have any NUL of their own in two bytes. */
#pragma once
#include "abi/keys.h"

enum { TEXT_END = 0xff, NAME_END = 0, TEXT_SLACK = 8 };

/* Where each string starts and, last, where another would; and the hash of each. */
typedef struct {
    Ref strings;
    Ref starts; /* int64, as are the hashes */
    Ref hashes;
    int64_t count;
    int64_t end; /* the byte */
} IndexStringsArgs;

Status epkit_index_strings(const IndexStringsArgs *args, Run *run);

typedef struct {
    Ref strings;
    Ref starts;
    KeyTable hashes; /* to the strings' positions. Two may have one key */
} Vocabulary;

/* The position of each name. One that is not there gets its hash, with the sign bit set. */
typedef struct {
    Ref names;
    Ref output; /* int64 */
    Vocabulary vocabulary;
    int64_t count;
} FindNamesArgs;

Status epkit_find_names(const FindNamesArgs *args, Run *run);

/* MurmurHash3's 32 bits for each text. */
typedef struct {
    Ref texts;
    Ref output;
    int64_t count;
    int64_t seed;
} MurmurArgs;

Status epkit_murmur(const MurmurArgs *args, Run *run);
