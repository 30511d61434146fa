#include "kernels/ngram_counter.h"

typedef struct {
    const CountNgramsArgs *args;
    const Run *run;
} Counting;

static void count_range(const void *context, int64_t begin, int64_t end, int thread) {
    const Counting *job = context;
    const CountNgramsArgs *args = job->args;
    const Table tokens = open_table(job->run, &args->tokens);
    Counter counter;
    (void)thread;
    for (int64_t row = begin; row < end; row++) {
        const int64_t *input = (const int64_t *)at(job->run, args->input) + row * args->length;
        float *counts = (float *)at(job->run, args->output) + row * args->pool.width;
        start_row(&counter, job->run, &args->pool, counts);
        for (int64_t i = 0; i < args->length; i++) add_token(&counter, value_of(&tokens, input[i]));
        end_row(&counter);
    }
}

Status epkit_count_ngrams(const CountNgramsArgs *args, Run *run) {
    Counting job = {args, run};
    double nanoseconds = 10 * (double)args->length + 0.05 * (double)args->pool.width;
    return run_ranges(run, args->rows, nanoseconds, count_range, &job);
}
