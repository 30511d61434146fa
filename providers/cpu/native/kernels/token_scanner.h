/* Finding the tokens of one text by a TokenRule. Python has encoded it, so its UTF-8 is sound. */
#pragma once
#include "abi/text_ngrams.h"
#include "kernels/vocabulary.h"

typedef struct {
    TokenRule rule;
    const uint8_t *members;
    Span text;
    const uint8_t *next;
} Scanner;

INLINE Scanner scanner_of(const Run *run, const TokenRule *rule, Span text) {
    return (Scanner){*rule, at(run, rule->members), text, text.start};
}

typedef struct {
    int bytes;
    int roles; /* TokenRoles */
} Character;

INLINE Character character_at(const Scanner *scanner, const uint8_t *p) {
    if (*p < 0x80) return (Character){1, scanner->members[*p]};
    if (*p >= TOKEN_END) return (Character){1, 0};
    int bytes = *p < 0xe0 ? 2 : *p < 0xf0 ? 3 : 4;
    int64_t point = *p & 0x7f >> bytes;
    for (int i = 1; i < bytes; i++) point = point << 6 | (p[i] & 0x3f);
    return (Character){bytes, scanner->members[min_of(point, scanner->rule.member_count - 1)]};
}

INLINE bool is_of_word(uint8_t byte) {
    return (uint8_t)((byte | 0x20) - 'a') < 26 || (uint8_t)(byte - '0') < 10 || byte == '_';
}

INLINE bool is_edge(const Scanner *scanner, const uint8_t *p) {
    return (p > scanner->text.start && is_of_word(p[-1])) != is_of_word(*p);
}

/* Where the longest token from `start` ends, or null. Notes where to search on, if none does. */
INLINE const uint8_t *longest_from(Scanner *scanner, const uint8_t *start) {
    const TokenRule *rule = &scanner->rule;
    const uint8_t *p = start, *end = NULL;
    for (int64_t length = 1; length <= rule->most; length++) {
        Character next = character_at(scanner, p);
        if (!(next.roles & (length > 1 ? MAY_FOLLOW : MAY_LEAD))) {
            scanner->next = p; /* a later start in this run could end nowhere new */
            break;
        }
        p += next.bytes;
        if (length >= rule->least && (!rule->ends_at_edge || is_edge(scanner, p))) end = p;
    }
    return end;
}

INLINE bool next_token(Scanner *scanner, Span *token) {
    while (scanner->next < scanner->text.end) {
        const uint8_t *start = scanner->next;
        Character first = character_at(scanner, start);
        scanner->next += first.bytes;
        if (!(first.roles & MAY_LEAD) || (scanner->rule.starts_at_edge && !is_edge(scanner, start)))
            continue;
        *token = (Span){start, longest_from(scanner, start)};
        if (token->end) {
            scanner->next = token->end;
            return true;
        }
    }
    return false;
}
