#include "kernels/block_matrix.h"

typedef struct {
    const PackBlocksArgs *args;
    const Run *run;
} Packing;

/* Element `index` of each of a strip's columns, which are `length` words long. */
static Bits across(const uint32_t *source, int64_t length, int64_t index, int64_t count) {
    Bits lanes = {0};
    for (int lane = 0; lane < count; lane++) lanes[lane] = source[lane * length + index];
    return lanes;
}

INLINE Bits rearranged(Bits word, int bits) {
    Bits result = {0};
    for (int i = 0; i < 32 / bits; i++)
        result |= (word >> i * bits & ((1u << bits) - 1)) << shift_of(i, bits);
    return result;
}

static void pack_numbers(NumberForm form, Bits lanes, int strip, Bits *target) {
    if (form == NUMBERS_FLOAT32) {
        target[strip] = lanes;
    } else if (form == NUMBERS_BFLOAT16) {
        *target = strip ? *target | lanes << 16 : lanes;
    } else {
        uint16_t halves[LANES];
        for (int lane = 0; lane < LANES; lane++) halves[lane] = (uint16_t)lanes[lane];
        memcpy((char *)target + strip * sizeof halves, halves, sizeof halves);
    }
}

static void pack_strip(const Packing *job, int64_t panel, int strip) {
    const BlockMatrix *matrix = &job->args->matrix;
    Layout layout = layout_of(job->run, matrix);
    int64_t column = min_of(panel * BLOCK_PANEL_WIDTH + strip * LANES, matrix->columns);
    int64_t count = min_of(LANES, matrix->columns - column), blocks = matrix->blocks;
    const uint32_t *levels = at(job->run, job->args->levels);
    const uint32_t *scales = at(job->run, job->args->scales);
    const uint32_t *zeros = at(job->run, job->args->zeros);
    for (int64_t block = 0; block < blocks; block++) {
        Bits *record = layout.data + panel * layout.panel + block * layout.record;
        int64_t index = column * blocks + block;
        pack_numbers(layout.scale_form, across(scales, blocks, index, count), strip, record);
        if (layout.zero_form != NUMBERS_ABSENT)
            pack_numbers(layout.zero_form, across(zeros, blocks, index, count), strip,
                         record + layout.zeros);
        for (int64_t w = 0; w < layout.words; w++) {
            Bits word = across(levels, blocks * layout.words, index * layout.words + w, count);
            if (matrix->bits == 4) word = rearranged(word, 4);
            if (matrix->bits == 2) word = rearranged(word, 2);
            record[layout.levels + w * STRIPS + strip] = word;
        }
    }
}

static void pack_range(const void *context, int64_t begin, int64_t end, int thread) {
    (void)thread;
    for (int64_t panel = begin; panel < end; panel++)
        for (int strip = 0; strip < STRIPS; strip++) pack_strip(context, panel, strip);
}

Status epkit_pack_blocks(const PackBlocksArgs *args, Run *run) {
    Packing job = {args, run};
    double nanoseconds = (double)(layout_of(run, &args->matrix).panel * LANES);
    return run_ranges(run, ceil_div(args->matrix.columns, BLOCK_PANEL_WIDTH), nanoseconds,
                      pack_range, &job);
}
