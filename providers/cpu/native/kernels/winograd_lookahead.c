/* What a Winograd convolution fetches while it multiplies, so that its transforms need not wait. */
#include "kernels/winograd.h"

void foresee_weights(const Winograd *plan, const WeightPanel *panel, int64_t begin, int64_t depth,
                     Lookahead *ahead) {
    const int64_t channels = plan->conv->depth, width = panel->padded_width;
    for (int64_t k = begin, rows; k < begin + depth; k += rows) {
        Segment segment = segment_of(plan, k / channels);
        int64_t first = (segment.down * plan->x->kernel + segment.across) * channels + k % channels;
        rows = min_of(begin + depth - k, channels - k % channels);
        for (int tap = 0; tap < taps_of(segment.form.down) * taps_of(segment.form.across); tap++)
            add_bytes(ahead,
                      (uintptr_t)panels_past(panel->weights, (first + tap * channels) * width).data,
                      bytes_of(panel->weights.type, rows * width));
    }
}

/* Only the pixels that no patch above or to the left has read. */
void foresee_inputs(const Winograd *plan, const Block *block, Lookahead *ahead) {
    const WindowAxis *y = plan->y, *x = plan->x;
    const int span = span_of(plan->form.down);
    const int64_t lowest = y->kernel - 1 + (span - 1) * y->stride;
    for (int64_t first = 0, end; first < block->patches; first = end) {
        end = end_of_row(block, first);
        Corner left = block->corners[first], right = block->corners[end - 1];
        int64_t begin =
            max_of(0, left.x * x->stride + (x->kernel - x->stride) * x->dilation - x->before);
        int64_t last =
            (right.x + x->dilation) * x->stride + (x->kernel - 1) * x->dilation - x->before;
        for (int64_t i = max_of(0, lowest + 1 - span * y->stride); i <= lowest; i++) {
            int64_t row = left.y * y->stride + i * y->dilation - y->before;
            add_floats(ahead, plan->input,
                       left.image * plan->conv->image_pitch + row * y->pitch + begin * x->pitch,
                       (min_of(last + 1, x->size) - begin) * x->pitch);
        }
    }
}

void foresee_outputs(const Winograd *plan, const Block *block, Lookahead *ahead) {
    const WindowAxis *y = plan->y, *x = plan->x;
    const Finish finish = finish_at(plan->run, &plan->conv->epilogue, 0, 0);
    const float *tensors[] = {at(plan->run, plan->conv->output), finish.residual,
                              finish.late_residual};
    const int64_t strides[] = {plan->conv->output_stride, finish.residual_stride,
                               finish.late_residual_stride};
    for (int64_t first = 0, end; first < block->patches; first = end) {
        end = end_of_row(block, first);
        Corner left = block->corners[first];
        int64_t count = block->corners[end - 1].x + x->dilation + 1 - left.x;
        for (int i = 0; i < span_of(plan->form.down); i++) {
            int64_t pixel =
                (left.image * y->output + left.y + i * y->dilation) * x->output + left.x;
            for (int t = 0; t < 3; t++)
                if (tensors[t])
                    add_floats(ahead, tensors[t], pixel * strides[t], count * strides[t]);
        }
    }
}
