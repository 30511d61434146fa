/* Finding numbers among fixed keys. Strings come as the codes that Python has given them. */
#pragma once
#include "abi/common.h"

typedef struct {
    int64_t key;
    int64_t value;
} KeySlot;

/* A key lies in the first slot that was vacant from its home on. The last slot is always vacant. */
typedef struct {
    Ref slots;
    int64_t multiplier; /* a key's home is its product with this, shifted right */
    int64_t shift;
    int64_t vacant; /* the key of such slots. Their value is that of all unknown keys */
} KeyTable;

typedef enum {
    KEY_INT32,
    KEY_INT64,
    KEY_FLOAT32, /* the bits of the double, with one zero and one NaN */
    KEY_FLOAT64,
    KEY_WHOLE_FLOAT32, /* rounded towards zero */
    KEY_WHOLE_FLOAT64
} KeyKind;

typedef struct {
    Ref data;
    int64_t kind;
    int64_t stride;
    int64_t count;
    KeyTable table;
} Keys;

/* The value of each key. */
typedef struct {
    Keys keys;
    Ref output;
    int64_t value_bytes; /* 8, or the lower 4 */
} TranslateArgs;

Status epkit_translate(const TranslateArgs *args, Run *run);

/* A row of floats for each key, with a 1 in the column that is its value, unless that is -1. */
typedef struct {
    Keys keys;
    Ref output;
    int64_t width;
    int64_t if_unknown; /* a Status */
} MarkCategoriesArgs;

Status epkit_mark_categories(const MarkCategoriesArgs *args, Run *run);
