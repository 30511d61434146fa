/* Similarities are floats, as the model's vectors are. A decision is a small difference of large
 * sums, so those are doubles. */
#include "kernels/distances.h"
#include "kernels/wide_sums.h"
#include "simd/functions.h"

typedef struct {
    const SvmDecideArgs *args;
    const Run *run;
} Machine;

INLINE Vector whole_power(Vector base, int64_t exponent) {
    Vector result = splat(1.0f);
    for (; exponent; exponent >>= 1, base *= base)
        if (exponent & 1) result *= base;
    return result;
}

static void apply_kernel(const SvmDecideArgs *args, float *values, int64_t count) {
    const Vector gamma = splat((float)args->gamma), coef0 = splat((float)args->coef0);
    const int64_t kernel = args->similarity, degree = args->degree;
    for (int64_t i = 0; i < count; i += LANES) {
        int64_t some = min_of(LANES, count - i);
        Vector x = load_some(values + i, some);
        if (kernel == SVM_RBF) x = exp_bounded(-gamma * x);
        else if (kernel == SVM_POLY) x = whole_power(multiply_add(x, gamma, coef0), degree);
        else x = hyperbolic_tangent(multiply_add(x, gamma, coef0));
        store_some(values + i, x, some);
    }
}

/* What the vectors of one class contribute, by one row of coefficients. */
static double support_of(const Machine *machine, const float *similarities, int64_t owner,
                         int64_t row) {
    const SvmDecideArgs *args = machine->args;
    const int64_t *span = (const int64_t *)at(machine->run, args->firsts) + owner;
    const float *weights =
        (const float *)at(machine->run, args->coefficients) + row * args->vectors.count;
    return wide_sum(TERM_PRODUCT, similarities + span[0], weights + span[0], span[1] - span[0]);
}

static void decide(const Machine *machine, const float *similarities, float *decisions) {
    const SvmDecideArgs *args = machine->args;
    const float *rho = at(machine->run, args->rho);
    for (int64_t row = 0; args->classes == 1 && row < args->decisions; row++)
        decisions[row] = (float)(support_of(machine, similarities, 0, row) + rho[row]);
    for (int64_t first = 0; first < args->classes; first++)
        for (int64_t second = first + 1; second < args->classes; second++)
            *decisions++ = (float)(support_of(machine, similarities, first, second - 1) +
                                   support_of(machine, similarities, second, first) + *rho++);
}

static void decide_blocks(const void *context, int64_t begin, int64_t end, int thread) {
    const Machine *machine = context;
    const SvmDecideArgs *args = machine->args;
    const Points *vectors = &args->vectors;
    const float *input = at(machine->run, args->input);
    float *output = at(machine->run, args->output);
    float *similarities = scratch_of(machine->run, args->similarities, thread);
    for (int64_t block = begin; block < end; block++) {
        int64_t first = block * POINT_BLOCK_ROWS,
                rows = min_of(POINT_BLOCK_ROWS, args->rows - first);
        measure_rows(machine->run, vectors, input + first * vectors->features, rows, similarities);
        apply_kernel(args, similarities, rows * vectors->count);
        for (int64_t row = 0; row < rows; row++)
            decide(machine, similarities + row * vectors->count,
                   output + (first + row) * args->decisions);
    }
}

Status epkit_svm_decide(const SvmDecideArgs *args, Run *run) {
    Machine machine = {args, run};
    double nanoseconds = nanoseconds_to_measure(&args->vectors) +
                         0.1 * (double)(args->vectors.count * (args->classes + 2));
    return run_ranges(run, ceil_div(args->rows, POINT_BLOCK_ROWS), POINT_BLOCK_ROWS * nanoseconds,
                      decide_blocks, &machine);
}
