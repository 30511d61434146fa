/* Recovering a Winograd convolution's outputs from its products. */
#include "kernels/winograd.h"

typedef struct {
    const Winograd *plan;
    const Block *block;
    const WeightPanel *panel;
} Recovery;

typedef struct {
    Vector at[SPAN][SPAN];
} Outputs;

/* Where a patch goes. It may hang over the edges. */
typedef struct {
    int64_t pixel, down, across; /* the first, and the steps from it */
    int height, width;
} Placement;

INLINE Ints is_not_finite(Vector x) { return x - x != 0.0f; }

static Vector direct_sum(const Recovery *job, Corner pixel, int64_t column) {
    const Winograd *plan = job->plan;
    const WindowAxis *y = plan->y, *x = plan->x;
    int64_t offset = column;
    Vector sum = splat(0.0f);
    for (int64_t tap = 0; tap < y->kernel * x->kernel && any_lane(sum == sum); tap++) {
        int64_t down = pixel.y * y->stride + tap / x->kernel * y->dilation - y->before;
        int64_t across = pixel.x * x->stride + tap % x->kernel * x->dilation - x->before;
        int64_t start = pixel.image * plan->conv->image_pitch + down * y->pitch + across * x->pitch;
        bool inside = down >= 0 && down < y->size && across >= 0 && across < x->size;
        const float *source = inside ? plan->input + start : plan->zeros;
        for (int64_t c = 0; c < plan->conv->depth; c++, offset += job->panel->padded_width)
            sum = multiply_add(splat(source[c]), load_panels(job->panel->weights, offset), sum);
    }
    return sum;
}

/* The transforms turn an infinity into NaN, and overflow sooner than sums do. A finite output must
 * stay as it is, or its rounding would tell of its neighbours. */
static __attribute__((noinline, cold)) Vector mended(const Recovery *job, const Corner *corner,
                                                     int i, int j, int64_t column, Vector output) {
    const Winograd *plan = job->plan;
    Corner pixel = {corner->image, corner->y + i * plan->y->dilation,
                    corner->x + j * plan->x->dilation};
    Ints is_lost = is_not_finite(output);
    return any_lane(is_lost) ? choose(is_lost, direct_sum(job, pixel, column), output) : output;
}

INLINE void mend_lanes(int down, const Recovery *job, const Corner *corner, int64_t column,
                       Outputs *outputs) {
#pragma GCC unroll 2
    for (int i = 0; i < span_of(down); i++) {
#pragma GCC unroll 2
        for (int j = 0; j < SPAN; j++)
            outputs->at[i][j] = mended(job, corner, i, j, column, outputs->at[i][j]);
    }
}

/* Returns the sum of the outputs, which is finite only if they all are. */
INLINE Vector recover_lanes(int down, int across, const float *products, int64_t pitch,
                            Outputs *outputs) {
    Vector columns[SPAN][MAX_POINTS], total = splat(-0.0f);
#pragma GCC unroll 8
    for (int i = 0; i < points_of(down); i++) {
        Vector line[MAX_POINTS];
#pragma GCC unroll 8
        for (int j = 0; j < points_of(across); j++, products += pitch) line[j] = load(products);
#pragma GCC unroll 2
        for (int j = 0; j < SPAN; j++) columns[j][i] = recovered_output(across, j, line);
    }
#pragma GCC unroll 2
    for (int i = 0; i < span_of(down); i++) {
#pragma GCC unroll 2
        for (int j = 0; j < SPAN; j++)
            total += outputs->at[i][j] = recovered_output(down, i, columns[j]);
    }
    return total;
}

INLINE Placement placement_of(int down, const Winograd *plan, Corner corner) {
    const WindowAxis *y = plan->y, *x = plan->x;
    return (Placement){
        .pixel = (corner.image * y->output + corner.y) * x->output + corner.x,
        .down = y->dilation * x->output,
        .across = x->dilation,
        .height = corner.y + y->dilation < y->output ? span_of(down) : 1,
        .width = corner.x + x->dilation < x->output ? SPAN : 1,
    };
}

INLINE void store_lanes(int down, const Outputs *outputs, Placement place, const Finish *finish,
                        float *output, int64_t stride, int64_t column, int64_t count) {
#pragma GCC unroll 2
    for (int i = 0; i < span_of(down); i++) {
#pragma GCC unroll 2
        for (int j = 0; j < SPAN; j++) {
            int64_t pixel = place.pixel + i * place.down + j * place.across;
            if (i < place.height && j < place.width)
                store_some(output + pixel * stride + column,
                           finish_vector(finish, outputs->at[i][j], pixel, column, count), count);
        }
    }
}

INLINE void recover_block(int down, int across, const void *context) {
    const Recovery *job = context;
    const Winograd *plan = job->plan;
    const WeightPanel panel = *job->panel;
    const Finish finish = finish_at(plan->run, &plan->conv->epilogue, 0, panel.column);
    const int64_t stride = plan->conv->output_stride, pitch = plan->products_pitch;
    float *const output = (float *)at(plan->run, plan->conv->output) + panel.column;
    for (int64_t patch = 0; patch < job->block->patches; patch++) {
        const Corner *corner = &job->block->corners[patch];
        const Placement place = placement_of(down, plan, *corner);
        const float *products = job->block->products + patch * panel.padded_width;
        for (int64_t c = 0; c < panel.width; c += LANES) {
            Outputs outputs;
            Vector total = recover_lanes(down, across, products + c, pitch, &outputs);
            if (__builtin_expect(any_lane(is_not_finite(total)), 0))
                mend_lanes(down, job, corner, c, &outputs);
            if (c + LANES <= panel.width)
                store_lanes(down, &outputs, place, &finish, output, stride, c, LANES);
            else store_lanes(down, &outputs, place, &finish, output, stride, c, panel.width - c);
        }
    }
}

/* The outputs from `first` up to column `end`, in each row of the patches there. */
static void finish_span(const Recovery *job, Corner first, int64_t end) {
    const Winograd *plan = job->plan;
    const WindowAxis *y = plan->y, *x = plan->x;
    const int64_t count = min_of(end, x->output) - first.x, stride = plan->conv->output_stride;
    float *const output = (float *)at(plan->run, plan->conv->output) + job->panel->column;
    for (int i = 0; count > 0 && i < span_of(plan->form.down); i++) {
        int64_t row = first.y + i * y->dilation;
        if (row >= y->output) return;
        int64_t pixel = (first.image * y->output + row) * x->output + first.x;
        Finish finish = finish_at(plan->run, &plan->conv->epilogue, pixel, job->panel->column);
        finish_stored(&finish, output + pixel * stride, count, job->panel->width, stride);
    }
}

/* With dilation, other blocks' outputs lie among those of the first patches, and of the last. */
static void finish_row(const Recovery *job, Corner left, Corner right) {
    const int64_t dilation = job->plan->x->dilation, after = right.x + 1;
    const int64_t first_seconds = left.x - left.x % dilation + dilation;
    const int64_t last_seconds = right.x - right.x % dilation + dilation;
    finish_span(job, left, min_of(first_seconds, after));
    left.x += dilation;
    finish_span(job, left, after);
    left.x = max_of(left.x, last_seconds);
    finish_span(job, left, after + dilation);
}

void recover_outputs(const Winograd *plan, const Block *block, const WeightPanel *panel) {
    Recovery job = {plan, block, panel};
    specialize(plan->form, recover_block, &job);
    const Finish finish = finish_at(plan->run, &plan->conv->epilogue, 0, 0);
    if (!finish.activation && !has_late_terms(&finish)) return;
    for (int64_t first = 0, end; first < block->patches; first = end) {
        end = end_of_row(block, first);
        finish_row(&job, block->corners[first], block->corners[end - 1]);
    }
}
