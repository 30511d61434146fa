/* A product whose right side changes with each run. With only a few rows, packing that would take
 * far longer than multiplying, so it is read where it lies. */
#include "kernels/batch.h"
#include "kernels/finish.h"

enum { FEW_ROWS = 8, DOT_ROWS = 3, DOT_COLUMNS = 4, TERMS_AT_ONCE = 8, WIDEST_STRIP = 512 };

typedef struct {
    const UnpackedMatMulArgs *args;
    const Run *run;
    int64_t width, strips; /* a task is all rows times one strip of columns */
} Thin;

typedef struct {
    const float *left, *right;
    float *output;
    int64_t rows, depth, width;
    int64_t left_stride, right_stride, output_stride;
} Strip;

typedef Vector Dots[DOT_ROWS][DOT_COLUMNS];

INLINE void add_to_dots(Dots dots, int height, const float *left, int64_t left_stride,
                        const float *const columns[DOT_COLUMNS], int64_t k, int64_t count) {
#pragma GCC unroll 4
    for (int c = 0; c < DOT_COLUMNS; c++) {
        Vector right = load_some(columns[c] + k, count);
#pragma GCC unroll 4
        for (int r = 0; r < height; r++)
            dots[r][c] =
                multiply_add(load_some(left + r * left_stride + k, count), right, dots[r][c]);
    }
}

INLINE void dot_tile(const Strip *strip, int64_t row, int height, int64_t column) {
    const float *left = strip->left + row * strip->left_stride, *columns[DOT_COLUMNS];
    const int64_t width = min_of(DOT_COLUMNS, strip->width - column);
    for (int c = 0; c < DOT_COLUMNS; c++)
        columns[c] = strip->right + (column + min_of(c, width - 1)) * strip->right_stride;
    Dots dots = {{{0}}};
    int64_t k = 0;
    for (; k + LANES <= strip->depth; k += LANES)
        add_to_dots(dots, height, left, strip->left_stride, columns, k, LANES);
    if (k < strip->depth)
        add_to_dots(dots, height, left, strip->left_stride, columns, k, strip->depth - k);
    float *output = strip->output + row * strip->output_stride + column;
#pragma GCC unroll 4
    for (int r = 0; r < height; r++) {
#pragma GCC unroll 4
        for (int c = 0; c < DOT_COLUMNS; c++)
            if (c < width) output[r * strip->output_stride + c] = sum_of_lanes(dots[r][c]);
    }
}

/* Each column lies together in memory, so vectors run along the depth. */
static void multiply_by_dots(const Strip *strip) {
    for (int64_t column = 0; column < strip->width; column += DOT_COLUMNS) {
        for (int64_t row = 0; row < strip->rows; row += DOT_ROWS) {
            if (strip->rows - row == 1) dot_tile(strip, row, 1, column);
            else if (strip->rows - row == 2) dot_tile(strip, row, 2, column);
            else dot_tile(strip, row, DOT_ROWS, column);
        }
    }
}

INLINE void add_terms(const Strip *strip, int64_t k, int terms, int64_t column, int64_t count) {
    Vector right[TERMS_AT_ONCE];
#pragma GCC unroll 8
    for (int t = 0; t < terms; t++)
        right[t] = load_some(strip->right + (k + t) * strip->right_stride + column, count);
    for (int64_t row = 0; row < strip->rows; row++) {
        const float *left = strip->left + row * strip->left_stride + k;
        float *target = strip->output + row * strip->output_stride + column;
        Vector sum = splat(0.0f);
#pragma GCC unroll 8
        for (int t = 0; t < terms; t++) sum = multiply_add(splat(left[t]), right[t], sum);
        store_some(target, k ? load_some(target, count) + sum : sum, count);
    }
}

INLINE void add_rows(const Strip *strip, int64_t k, int terms) {
    int64_t column = 0;
    for (; column + LANES <= strip->width; column += LANES)
        add_terms(strip, k, terms, column, LANES);
    if (column < strip->width) add_terms(strip, k, terms, column, strip->width - column);
}

/* Each row of the right side lies together, and a few at a time are added to the output. */
static void multiply_by_rows(Strip strip) {
    int64_t k = 0;
    for (; k + TERMS_AT_ONCE <= strip.depth; k += TERMS_AT_ONCE) add_rows(&strip, k, TERMS_AT_ONCE);
    for (; k < strip.depth; k++) add_rows(&strip, k, 1);
}

static void finish_strip(const Finish *finish, const Strip *strip) {
    for (int64_t row = 0; row < strip->rows; row++) {
        for (int64_t column = 0; column < strip->width; column += LANES) {
            int64_t count = min_of(LANES, strip->width - column);
            float *target = strip->output + row * strip->output_stride + column;
            store_some(target, finish_vector(finish, load_some(target, count), row, column, count),
                       count);
        }
    }
    finish_stored(finish, strip->output, strip->rows, strip->width, strip->output_stride);
}

static void multiply_task(const void *context, int64_t task, int thread) {
    const Thin *job = context;
    const MatMulArgs *product = &job->args->product;
    const PackArgs *right = &job->args->right;
    const BatchAxis offsets = batch_offsets(job->args->batch, task / job->strips);
    const int64_t column = task % job->strips * job->width;
    const bool by_rows = right->column_stride == 1;
    const Strip strip = {
        .left = (const float *)at(job->run, product->left) + offsets.left,
        .right = (const float *)at(job->run, right->source) + offsets.right +
                 column * right->column_stride,
        .output = (float *)at(job->run, product->output) + offsets.output + column,
        .rows = product->rows,
        .depth = product->depth,
        .width = min_of(job->width, product->columns - column),
        .left_stride = product->left_stride,
        .right_stride = by_rows ? right->depth_stride : right->column_stride,
        .output_stride = product->output_stride,
    };
    (void)thread;
    if (by_rows) multiply_by_rows(strip);
    else multiply_by_dots(&strip);
    Finish finish = finish_at(job->run, &product->epilogue, 0, column);
    if (finish.residual) finish.residual += offsets.output;
    if (finish.late_residual) finish.late_residual += offsets.output;
    finish_strip(&finish, &strip);
}

static bool is_thin(const UnpackedMatMulArgs *args) {
    const MatMulArgs *product = &args->product;
    int64_t rows = batch_count(args->batch) * product->rows;
    bool lies_together = args->right.column_stride == 1 || args->right.depth_stride == 1;
    return lies_together && rows && product->depth && product->columns &&
           rows <= FEW_ROWS * batch_count(args->right.batch);
}

Status epkit_unpacked_matmul(const UnpackedMatMulArgs *args, Run *run) {
    const MatMulArgs *product = &args->product;
    if (!is_thin(args)) {
        Status status = epkit_pack(&args->right, run);
        return status == STATUS_OK ? epkit_matmul(product, run) : status;
    }
    int64_t items = batch_count(args->batch);
    double elements = (double)items * (double)(product->depth * product->columns);
    int threads = threads_for(run, elements * (0.1 + 0.02 * (double)product->rows));
    int64_t strips = round_up(ceil_div(product->columns, WIDEST_STRIP), ceil_div(threads, items));
    Thin job = {args, run, round_up(ceil_div(product->columns, strips), LANES), 0};
    job.strips = ceil_div(product->columns, job.width);
    return run_tasks(run, threads, items * job.strips, multiply_task, &job);
}
