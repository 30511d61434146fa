/* The weights are transformed in each run, which keeps them no larger in memory, or on their way
 * from it, than those of the direct sum. Each block does that for itself, a chunk at a time, unless
 * there are so many blocks that a shared copy pays. */
#include "kernels/winograd.h"

#include "kernels/pixels.h"

enum {
    TASKS_PER_THREAD = 4,
    /* Transforming the weights costs as much as multiplying this many patches. */
    WEIGHTS_COST = LANES == 16 ? 8 : 4,
    /* So many stay in the second cache of a processor with vectors this wide. */
    NEAR_FLOATS = LANES * 8192,
};

typedef struct {
    Winograd plan;
    Scratch scratch;
    float *shared; /* the transformed weights, or null if each task transforms its own */
    int64_t down, across, patches, block_size; /* counts of patches */
    int64_t blocks, panels, chunks, chunk_depth;
    int64_t *held; /* for each thread, the block whose inputs are in its scratch */
} Schedule;

/* With dilation, the patches along an axis interleave. */
static int64_t patches_along(const WindowAxis *axis) {
    int64_t period = SPAN * axis->dilation;
    return axis->output / period * axis->dilation + min_of(axis->output % period, axis->dilation);
}

INLINE int64_t patch_start(int64_t index, int64_t dilation) {
    return dilation == 1 ? index * SPAN : index / dilation * dilation * SPAN + index % dilation;
}

static void find_row(Corner corner, int64_t dilation, int64_t count, Corner *corners) {
    for (int64_t i = 0, phase = corner.x % dilation; i < count; i++) {
        corners[i] = corner;
        phase = phase + 1 < dilation ? phase + 1 : 0;
        corner.x += phase ? 1 : 1 + dilation;
    }
}

static void find_corners(const Schedule *schedule, int64_t index, Block *block) {
    const Winograd *plan = &schedule->plan;
    int64_t sizes[3] = {1, schedule->down, schedule->across}, first = index * schedule->block_size;
    Position patch = position_of(first, sizes);
    block->patches = min_of(schedule->block_size, schedule->patches - first);
    for (int64_t i = 0, count; i < block->patches; i += count, advance_by(&patch, count, sizes)) {
        int64_t y = patch.along[1];
        Corner corner = {patch.outer,
                         plan->form.down == UNTRANSFORMED ? y : patch_start(y, plan->y->dilation),
                         patch_start(patch.along[2], plan->x->dilation)};
        count = min_of(block->patches - i, schedule->across - patch.along[2]);
        find_row(corner, plan->x->dilation, count, block->corners + i);
    }
}

/* Returns the rest of the scratch, which is for the transformed weights. */
static float *place_block(const Schedule *schedule, int thread, Block *block) {
    const Winograd *plan = &schedule->plan;
    block->inputs = scratch_of(plan->run, schedule->scratch, thread);
    block->products = block->inputs + plan->positions * plan->inputs_pitch;
    return block->products + plan->positions * plan->products_pitch;
}

static WeightPanel panel_at(const Winograd *plan, int64_t column) {
    const ConvArgs *conv = plan->conv;
    int64_t terms = plan->y->kernel * plan->x->kernel * conv->depth;
    int64_t width = min_of(PANEL_WIDTH, conv->columns - column);
    const Panels packed = panels_of(plan->run, conv->packed, &conv->widening);
    return (WeightPanel){panels_past(packed, column * terms), column, width,
                         round_up(width, LANES)};
}

/* Shared chunks lie in the order of their use. `own` is a thread's room for any other. */
static Chunk chunk_at(const Schedule *schedule, const WeightPanel *panel, int64_t index,
                      float *own) {
    const Winograd *plan = &schedule->plan;
    const int64_t begin = index * schedule->chunk_depth;
    const int64_t number = panel->column / PANEL_WIDTH * schedule->chunks + index;
    const int64_t offset = number * plan->positions * plan->weights_pitch;
    return (Chunk){schedule->shared ? schedule->shared + offset : own, begin,
                   min_of(schedule->chunk_depth, plan->depth - begin), panel->padded_width};
}

static void transform_shared_chunk(const void *context, int64_t task, int thread) {
    const Schedule *schedule = context;
    WeightPanel panel = panel_at(&schedule->plan, task / schedule->chunks * PANEL_WIDTH);
    Chunk chunk = chunk_at(schedule, &panel, task % schedule->chunks, NULL);
    (void)thread;
    transform_weights(&schedule->plan, &panel, &chunk);
}

/* Weights come first, unless they are in the cache anyway. */
static void look_ahead(const Schedule *schedule, const Block *block, int64_t index,
                       WeightPanel panel, const Chunk *chunk, Lookahead *ahead) {
    const Winograd *plan = &schedule->plan;
    clear_lookahead(ahead);
    if (!schedule->shared) {
        int64_t begin = (chunk->begin + chunk->depth) % plan->depth;
        if (begin == 0) panel = panel_at(plan, (panel.column + panel.width) % plan->conv->columns);
        foresee_weights(plan, &panel, begin, min_of(schedule->chunk_depth, plan->depth - begin),
                        ahead);
    } else if (plan->positions * packed_size(plan->depth, plan->conv->columns) > NEAR_FLOATS) {
        add_floats(ahead, chunk->weights, plan->weights_pitch,
                   plan->positions * plan->weights_pitch);
    } else if (chunk->begin == 0) {
        if (panel.column == 0) foresee_outputs(plan, block, ahead);
        if (panel.column + panel.width == plan->conv->columns && index + 1 < schedule->blocks) {
            Block next;
            find_corners(schedule, index + 1, &next);
            foresee_inputs(plan, &next, ahead);
        }
    }
}

/* A task is one block of patches times one panel. */
static void convolve_panel(const void *context, int64_t task, int thread) {
    const Schedule *schedule = context;
    const Winograd *plan = &schedule->plan;
    int64_t index = task / schedule->panels;
    WeightPanel panel = panel_at(plan, task % schedule->panels * PANEL_WIDTH);
    Block block;
    float *weights = place_block(schedule, thread, &block);
    find_corners(schedule, index, &block);
    if (schedule->held[thread] != index) transform_inputs(plan, &block);
    schedule->held[thread] = index;
    for (int64_t i = 0; i < schedule->chunks; i++) {
        Chunk chunk = chunk_at(schedule, &panel, i, weights);
        if (!schedule->shared) transform_weights(plan, &panel, &chunk);
        Lookahead ahead;
        look_ahead(schedule, &block, index, panel, &chunk, &ahead);
        multiply_chunk(plan, &block, &chunk, &ahead);
    }
    recover_outputs(plan, &block, &panel);
}

static Winograd plan_of(const WinogradArgs *args, const Run *run) {
    const ConvArgs *conv = &args->conv;
    const int across = conv->window[2].stride == 1 ? (int)args->taps : STRIDED;
    Winograd plan = {
        .conv = conv,
        .run = run,
        .y = &conv->window[1],
        .x = &conv->window[2],
        .input = at(run, conv->input),
        .zeros = at(run, conv->zeros),
        .form = {args->is_square ? across : UNTRANSFORMED, across},
        .segments_across = ceil_div(conv->window[2].kernel, args->taps),
    };
    plan.positions = points_of(plan.form.down) * points_of(across);
    plan.segments = args->is_square ? 1 : plan.y->kernel * plan.segments_across;
    plan.depth = plan.segments * conv->depth;
    return plan;
}

/* Blocks are as large as the scratch allows, unless threads would then be left idle. */
static void cut_blocks(Schedule *schedule, int64_t largest, int threads) {
    for (int64_t blocks = ceil_div(schedule->patches, largest);; blocks++) {
        schedule->block_size = ceil_div(schedule->patches, blocks);
        if (blocks >= threads * TASKS_PER_THREAD)
            schedule->block_size = min_of(largest, round_up(schedule->block_size, TILE_ROWS));
        schedule->blocks = ceil_div(schedule->patches, schedule->block_size);
        int64_t whole_panels = max_of(1, schedule->plan.conv->columns / PANEL_WIDTH);
        bool is_even =
            schedule->blocks % threads == 0 || (whole_panels == schedule->panels &&
                                                schedule->blocks * schedule->panels % threads == 0);
        if (is_even || schedule->blocks * whole_panels >= threads * TASKS_PER_THREAD ||
            schedule->block_size <= TILE_ROWS)
            return;
    }
}

/* Neither the positions nor a tile's rows may all fall into one set of the cache. */
static void choose_pitches(Winograd *plan, int64_t patches, int64_t chunk_depth) {
    const int64_t width = panel_at(plan, 0).padded_width;
    plan->patch_pitch = round_up(plan->depth, LINE_WORDS);
    if (plan->patch_pitch % (8 * LINE_WORDS) == 0) plan->patch_pitch += LINE_WORDS;
    plan->inputs_pitch = pitch_for(patches * plan->patch_pitch);
    plan->products_pitch = pitch_for(patches * width);
    plan->weights_pitch = pitch_for(chunk_depth * width);
}

Status epkit_winograd(const WinogradArgs *args, Run *run) {
    const ConvArgs *conv = &args->conv;
    int64_t held[POOL_MAX_THREADS];
    Schedule schedule = {
        .plan = plan_of(args, run),
        .scratch = args->scratch,
        .shared = args->shares_weights ? at(run, args->shared) : NULL,
        .panels = ceil_div(conv->columns, PANEL_WIDTH),
        .held = held,
    };
    Winograd *plan = &schedule.plan;
    schedule.down = args->is_square ? patches_along(plan->y) : plan->y->output;
    schedule.across = patches_along(plan->x);
    schedule.patches = conv->images * schedule.down * schedule.across;
    schedule.chunk_depth = even_part(plan->depth, args->chunk_depth);
    schedule.chunks = ceil_div(plan->depth, schedule.chunk_depth);

    /* Only now are the sizes known. */
    int64_t products = plan->positions * plan->segments * (schedule.patches + WEIGHTS_COST);
    if (products >= pixel_count(conv) * plan->y->kernel * plan->x->kernel)
        return epkit_conv(conv, run);

    int threads = threads_for(run, 0.01 * (double)products * (double)(conv->depth * conv->columns));
    for (int thread = 0; thread < threads; thread++) held[thread] = -1;
    cut_blocks(&schedule, min_of(args->block_patches, MAX_PATCHES), threads);
    choose_pitches(plan, schedule.block_size, schedule.chunk_depth);
    int64_t shared_chunks = schedule.shared ? schedule.panels * schedule.chunks : 0;
    Status status = run_tasks(run, threads, shared_chunks, transform_shared_chunk, &schedule);
    if (status != STATUS_OK) return status;
    return run_tasks(run, threads, schedule.blocks * schedule.panels, convolve_panel, &schedule);
}
