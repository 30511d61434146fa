#include "kernels/ngram_counter.h"
#include "kernels/token_scanner.h"

typedef struct {
    const CountTextNgramsArgs *args;
    const Run *run;
    int64_t padded_length;
} Counting;

INLINE Scanner scan_row(const CountTextNgramsArgs *args, const Run *run, int64_t row) {
    return scanner_of(run, &args->rule,
                      string_at(at(run, args->texts), at(run, args->starts), row));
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
    const Words known = open_vocabulary(run, &args->tokens);
    Counter counter;
    (void)thread;
    for (int64_t row = begin; row < end; row++) {
        Scanner scanner = scan_row(args, run, row);
        start_row(&counter, run, &args->pool,
                  (float *)at(run, args->output) + row * args->pool.width);
        for (Span token; next_token(&scanner, &token);)
            add_token(&counter, max_of(position_of(&known, token) + 1, 0));
        while (counter.seen < job->padded_length) add_token(&counter, args->padding);
        end_row(&counter);
    }
}

Status epkit_count_text_ngrams(const CountTextNgramsArgs *args, Run *run) {
    int64_t *starts = at(run, args->starts);
    find_starts(at(run, args->texts), args->rows, TEXT_END, starts);
    Counting job = {args, run, args->padding && args->rows > 1 ? most_tokens(args, run) : 0};
    double bytes = (double)starts[args->rows] / (double)max_of(args->rows, 1);
    return run_ranges(run, args->rows, 4 * bytes + 0.05 * (double)args->pool.width, count_range,
                      &job);
}
