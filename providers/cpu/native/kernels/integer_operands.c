/* Both sides of an 8-bit product, brought into the form that its tiles read. */
#include "kernels/integer_tile.h"

typedef struct {
    const RecodeArgs *args;
    const Run *run;
} Recoding;

enum { RECODE_BLOCK = 1024 };

static void recode_range(const void *context, int64_t begin, int64_t end, int thread) {
    const Recoding *job = context;
    const uint8_t *restrict codes = at(job->run, job->args->input);
    Operand *restrict operands = at(job->run, job->args->output);
    const int32_t shift = operand_shift(job->args->type);
    begin *= RECODE_BLOCK;
    end = min_of(end * RECODE_BLOCK, job->args->count);
    (void)thread;
    if (job->args->type == TYPE_INT8)
        for (int64_t i = begin; i < end; i++) operands[i] = (Operand)((int8_t)codes[i] + shift);
    else
        for (int64_t i = begin; i < end; i++) operands[i] = (Operand)(codes[i] + shift);
}

Status epkit_recode(const RecodeArgs *args, Run *run) {
    Recoding job = {args, run};
    return run_ranges(run, ceil_div(args->count, RECODE_BLOCK), 40, recode_range, &job);
}

typedef struct {
    const PackIntegersArgs *args;
    const Run *run;
    int64_t terms, panels;
} Packing;

/* `terms` weights of each of `width` columns, which one step of a tile reads. */
INLINE void pack_step(const uint8_t *restrict source, uint8_t *restrict target, int64_t width,
                      int64_t terms, int64_t depth_stride, int64_t column_stride, uint8_t flip) {
    for (int64_t column = 0; column < width; column++)
        for (int64_t k = 0; k < terms; k++)
            target[column * LANE_TERMS + k] =
                source[column * column_stride + k * depth_stride] ^ flip;
}

/* The weights of one tap. Constant arguments let the compiler vectorize the usual layouts. */
static uint8_t *pack_tap(const PackIntegersArgs *args, const uint8_t *source, uint8_t *target,
                         int64_t width) {
    const int64_t down = args->depth_stride, across = args->column_stride;
    const int64_t step_bytes = round_up(width, LANES) * LANE_TERMS;
    const uint8_t flip = args->type == TYPE_UINT8 ? 128 : 0;
    for (int64_t k = 0; k < args->depth; k += LANE_TERMS, target += step_bytes) {
        int64_t terms = min_of(LANE_TERMS, args->depth - k);
        if (terms < LANE_TERMS || width % LANES) memset(target, 0, (size_t)step_bytes);
        if (terms < LANE_TERMS)
            pack_step(source + k * down, target, width, terms, down, across, flip);
        else if (across == 1)
            pack_step(source + k * down, target, width, LANE_TERMS, down, 1, flip);
        else pack_step(source + k * down, target, width, LANE_TERMS, down, across, flip);
    }
    return target;
}

static void sum_columns(const int8_t *panel, int64_t terms, int64_t width, int8_t *sums) {
    const int64_t padded = round_up(width, LANES);
    for (int64_t column = 0; column < padded; column += LANES) {
        Ints sum = {0};
        for (int64_t k = 0; k < terms; k += LANE_TERMS)
            sum = add_operand_products(sum, all_ones(),
                                       load_weights(panel + k * padded + column * LANE_TERMS));
        store_ints(sums + column * (int64_t)sizeof(int32_t), sum);
    }
}

INLINE bool can_saturate(Ints weights) {
    enum { SAFE_PAIR = 128 }; /* 255 times this fits in 16 bits */
    Shorts sums = ((Shorts)((UnsignedShorts)weights << 8) >> 8) + ((Shorts)weights >> 8);
    return any_lane((Ints)((sums > SAFE_PAIR) | (sums < -SAFE_PAIR)) != 0);
}

static void mark_hazards(const int8_t *panel, int64_t terms, int64_t width, int8_t *hazards) {
    for (int64_t step = 0; step < terms / LANE_TERMS; step++) {
        int bits = 0;
        for (int v = 0; v * LANES < width; v++, panel += LANES * LANE_TERMS)
            bits |= can_saturate(load_ints(panel)) << v;
        hazards[step] = (int8_t)bits;
    }
}

static void pack_panels(const void *context, int64_t begin, int64_t end, int thread) {
    const Packing *job = context;
    const PackIntegersArgs *args = job->args;
    (void)thread;
    for (int64_t index = begin; index < end; index++) {
        int64_t group = index / job->panels, column = index % job->panels * INTEGER_WIDTH;
        int64_t width = min_of(INTEGER_WIDTH, args->columns - column);
        const uint8_t *source = at(job->run, args->source);
        int8_t *packed = at(job->run, args->packed);
        source += group * args->group_stride + column * args->column_stride;
        packed += group * group_bytes(job->terms, args->columns);
        int8_t *panel = packed + column * job->terms;
        uint8_t *target = (uint8_t *)panel;
        for (int64_t tap = 0; tap < args->taps; tap++)
            target = pack_tap(args, source + tap * args->tap_stride, target, width);
        int8_t *sums = packed + panel_bytes(job->terms, args->columns);
        sum_columns(panel, job->terms, width, sums + column * (int64_t)sizeof(int32_t));
        if (SUMS_PAIRS)
            mark_hazards(panel, job->terms, width,
                         packed + hazards_offset(job->terms, args->columns, column));
    }
}

Status epkit_pack_integers(const PackIntegersArgs *args, Run *run) {
    int64_t terms = args->taps * round_up(args->depth, LANE_TERMS);
    Packing job = {args, run, terms, ceil_div(args->columns, INTEGER_WIDTH)};
    return run_ranges(run, args->groups * job.panels, 0.3 * (double)(job.terms * INTEGER_WIDTH),
                      pack_panels, &job);
}
