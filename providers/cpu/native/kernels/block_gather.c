#include "kernels/block_matrix.h"

typedef struct {
    const BlockGatherArgs *args;
    const Run *run;
} Gather;

static void decode_column(const Gather *job, int64_t column, float *target) {
    const BlockMatrix *matrix = &job->args->matrix;
    Layout layout = layout_of(job->run, matrix);
    int bits = (int)matrix->bits, strip = column / LANES % STRIPS, lane = column % LANES;
    const Bits *record = layout.data + column / BLOCK_PANEL_WIDTH * layout.panel;
    for (int64_t k = 0; k < job->args->depth; record += layout.record) {
        float scale = scales_of(&layout, record, strip)[lane];
        float zero = zeros_of(&layout, record, strip, bits)[lane];
        for (int64_t w = 0; w < layout.words; w++) {
            uint32_t word = record[layout.levels + w * STRIPS + strip][lane];
            for (int i = 0; i < 32 / bits && k < job->args->depth; i++)
                target[k++] =
                    ((float)(word >> shift_of(i, bits) & ((1u << bits) - 1)) - zero) * scale;
        }
    }
}

static void gather_range(const void *context, int64_t begin, int64_t end, int thread) {
    const Gather *job = context;
    const BlockGatherArgs *args = job->args;
    const void *indices = at(job->run, args->indices);
    int64_t size = args->matrix.columns;
    (void)thread;
    for (int64_t i = begin; i < end; i++) {
        int64_t index = args->index_type == TYPE_INT64 ? ((const int64_t *)indices)[i]
                                                       : ((const int32_t *)indices)[i];
        float *target = (float *)at(job->run, args->output) + i * args->depth;
        if (index < -size || index >= size) memset(target, 0, (size_t)args->depth * sizeof(float));
        else decode_column(job, index < 0 ? index + size : index, target);
    }
}

Status epkit_block_gather(const BlockGatherArgs *args, Run *run) {
    Gather job = {args, run};
    return run_ranges(run, args->count, 2.0 * (double)args->depth, gather_range, &job);
}
