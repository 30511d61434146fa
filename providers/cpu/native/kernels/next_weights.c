#include "kernels/next_weights.h"

#include "kernels/integer_strip.h"
#include "kernels/pixels.h"

enum {
    STEPS_AHEAD = 3, /* after which they would hardly be in the cache any more */
    FEW_ROWS = 48,   /* for each thread, below which threads share out the columns */
};

typedef struct {
    const void *first;
    int64_t bytes, rows;
} Weights;

static Weights float_weights(const Run *run, Ref packed, const Widening *widening, int64_t count,
                             int64_t rows) {
    const Panels panels = panels_of(run, packed, widening);
    return (Weights){panels.data, bytes_of(panels.type, count), rows};
}

static Weights weights_of(const Run *run, const StepHeader *step) {
    const uintptr_t kernel = (uintptr_t)step->kernel;
    if (kernel == (uintptr_t)epkit_matmul) {
        const MatMulArgs *args = (const MatMulArgs *)(step + 1);
        return float_weights(run, args->packed, &args->widening, args->depth * args->columns,
                             args->rows);
    }
    if (kernel == (uintptr_t)epkit_conv) {
        const ConvArgs *args = (const ConvArgs *)(step + 1);
        const int64_t taps =
            args->window[0].kernel * args->window[1].kernel * args->window[2].kernel;
        return float_weights(run, args->packed, &args->widening, taps * args->depth * args->columns,
                             pixel_count(args));
    }
    if (kernel == (uintptr_t)epkit_integer_product) {
        const IntegerProductArgs *args = (const IntegerProductArgs *)(step + 1);
        return (Weights){at(run, args->weights), column_bytes_of(args) * args->columns,
                         rows_of(args)};
    }
    return (Weights){0};
}

uintptr_t next_weights(const Run *run, int thread, int threads) {
    const int64_t *word = run->next_step;
    for (int count = 0; count < STEPS_AHEAD && word != run->end_of_steps; count++) {
        const StepHeader *step = (const StepHeader *)word;
        const Weights weights = weights_of(run, step);
        const int64_t skipped =
            weights.rows < threads * FEW_ROWS ? weights.bytes / threads * thread : 0;
        if (weights.first) return (uintptr_t)weights.first + (uintptr_t)skipped;
        word += step->words;
    }
    return 0;
}
