#include "kernels/ngram_counter.h"
#include "kernels/token_scanner.h"

typedef struct {
    const CountTextNgramsArgs *args;
    const Run *run;
    int64_t padded_length;
} Counting;

static void find_starts(const uint8_t *texts, int64_t count, int64_t *starts) {
    starts[0] = 0;
    for (int64_t i = 0; i < count; i++)
        starts[i + 1] = text_from(texts + starts[i]).end + 1 - texts;
}

INLINE Span text_at(const uint8_t *texts, const int64_t *starts, int64_t index) {
    return (Span){texts + starts[index], texts + starts[index + 1] - 1};
}

INLINE int64_t hash_of(Span word) {
    uint64_t hash = (uint64_t)(word.end - word.start) << 56;
    for (int64_t i = 0; i < word.end - word.start; i += 8) {
        hash = (hash ^ piece_at(word.start + i, word.end)) * 0xff51afd7ed558ccd;
        hash ^= hash >> 32;
    }
    return (int64_t)hash;
}

INLINE bool are_equal(Span a, Span b) {
    if (a.end - a.start != b.end - b.start) return false;
    for (int64_t i = 0; i < a.end - a.start; i += 8)
        if (piece_at(a.start + i, a.end) != piece_at(b.start + i, b.end)) return false;
    return true;
}

Status epkit_index_words(const IndexWordsArgs *args, Run *run) {
    const uint8_t *texts = at(run, args->texts);
    int64_t *starts = at(run, args->starts), *hashes = at(run, args->hashes);
    find_starts(texts, args->count, starts);
    for (int64_t i = 0; i < args->count; i++) hashes[i] = hash_of(text_at(texts, starts, i));
    return STATUS_OK;
}

typedef struct {
    Table hashes;
    const uint8_t *words;
    const int64_t *starts;
} Vocabulary;

INLINE int64_t number_of(const Vocabulary *known, Span word) {
    int64_t hash = hash_of(word);
    const KeySlot *slot = home_of(&known->hashes, hash);
    for (; slot->key != known->hashes.vacant; slot++)
        if (slot->key == hash && are_equal(word, text_at(known->words, known->starts, slot->value)))
            return slot->value;
    return 0;
}

INLINE Scanner scan_row(const CountTextNgramsArgs *args, const Run *run, int64_t row) {
    return scanner_of(run, &args->rule, text_at(at(run, args->texts), at(run, args->starts), row));
}

static int64_t most_tokens(const CountTextNgramsArgs *args, const Run *run) {
    int64_t most = 0;
    for (int64_t row = 0; row < args->rows; row++) {
        Scanner scanner = scan_row(args, run, row);
        int64_t count = 0;
        for (Span token; next_token(&scanner, &token);) count++;
        most = max_of(most, count);
    }
    return most;
}

static void count_range(const void *context, int64_t begin, int64_t end, int thread) {
    const Counting *job = context;
    const CountTextNgramsArgs *args = job->args;
    const Run *run = job->run;
    const Vocabulary known = {open_table(run, &args->word_hashes), at(run, args->words),
                              at(run, args->word_starts)};
    Counter counter;
    (void)thread;
    for (int64_t row = begin; row < end; row++) {
        Scanner scanner = scan_row(args, run, row);
        start_row(&counter, run, &args->pool,
                  (float *)at(run, args->output) + row * args->pool.width);
        for (Span token; next_token(&scanner, &token);)
            add_token(&counter, number_of(&known, token));
        while (counter.seen < job->padded_length) add_token(&counter, args->padding);
        end_row(&counter);
    }
}

Status epkit_count_text_ngrams(const CountTextNgramsArgs *args, Run *run) {
    int64_t *starts = at(run, args->starts);
    find_starts(at(run, args->texts), args->rows, starts);
    Counting job = {args, run, args->padding && args->rows > 1 ? most_tokens(args, run) : 0};
    double bytes = (double)starts[args->rows] / (double)max_of(args->rows, 1);
    return run_ranges(run, args->rows, 4 * bytes + 0.05 * (double)args->pool.width, count_range,
                      &job);
}
