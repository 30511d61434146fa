/* Ranges and sums of integers. */
#include "kernels/indices.h"

Status epkit_index_range(const IndexRangeArgs *args, Run *run) {
    const IndexRangeArgs range = *args;
    void *output = at(run, range.output);
    for (int64_t i = 0; i < range.count; i++)
        write_integer(output, range.type, i,
                      (uint64_t)range.start + (uint64_t)i * (uint64_t)range.step);
    return STATUS_OK;
}

typedef struct {
    IndexSumArgs args;
    const void *input;
    void *output;
} Sum;

static void sum_range(const void *context, int64_t begin, int64_t end, int thread) {
    const Sum job = *(const Sum *)context;
    (void)thread;
    for (int64_t row = begin; row < end; row++) {
        uint64_t sum = 0;
        for (int64_t i = row * job.args.width; i < (row + 1) * job.args.width; i++) {
            sum += (uint64_t)read_integer(job.input, job.args.type, i);
            if (job.args.is_running) write_integer(job.output, job.args.type, i, sum);
        }
        if (!job.args.is_running) write_integer(job.output, job.args.type, row, sum);
    }
}

Status epkit_index_sum(const IndexSumArgs *args, Run *run) {
    Sum job = {*args, at(run, args->input), at(run, args->output)};
    return run_ranges(run, args->rows, 2 + 0.5 * (double)args->width, sum_range, &job);
}
