#include <string.h>

#include "abi/movement.h"
#include "runtime/run.h"

typedef struct {
    const TriangleArgs *args;
    const char *input;
    char *output;
} Triangle;

static void keep_range(const void *context, int64_t begin, int64_t end, int thread) {
    const Triangle *job = context;
    const TriangleArgs *args = job->args;
    const int64_t size = args->element_size, bytes = args->columns * size;
    (void)thread;
    for (int64_t row = begin; row < end; row++) {
        int64_t edge = row % args->rows + args->diagonal + !args->is_upper;
        edge = min_of(max_of(edge, 0), args->columns) * size;
        int64_t first = args->is_upper ? edge : 0, last = args->is_upper ? bytes : edge;
        char *target = job->output + row * bytes;
        memset(target, 0, (size_t)first);
        memcpy(target + first, job->input + row * bytes + first, (size_t)(last - first));
        memset(target + last, 0, (size_t)(bytes - last));
    }
}

Status epkit_triangle(const TriangleArgs *args, Run *run) {
    Triangle job = {args, at(run, args->input), at(run, args->output)};
    if (!args->columns) return STATUS_OK;
    return run_ranges(run, args->matrices * args->rows,
                      10 + 0.03 * (double)(args->columns * args->element_size), keep_range, &job);
}
