/* The weights are transformed as they are used, a piece at a time. That costs a few percent, and
 * keeps them no larger in memory, or on their way from it, than those of the direct sum. */
#include "kernels/winograd.h"

#include "kernels/pixels.h"

enum { MAX_PATCHES = 192, TASKS_PER_THREAD = 4, CACHE_LINE = 64, PATCHES_AHEAD = 2 };

/* A task is one block of patches times one panel. */
typedef struct {
    Winograd plan;
    const Run *run;
    Scratch scratch;
    int rows;                                  /* of positions in a patch */
    int64_t down, across, patches, block_size; /* counts of patches */
    int64_t blocks, panels, chunk;
    int64_t *held; /* for each thread, the block whose inputs are in its scratch */
} Schedule;

/* A thread's scratch, while it works on a block. */
typedef struct {
    float *weights, *products, *inputs;
    int64_t patches;
    Corner corners[MAX_PATCHES];
} Block;

/* With dilation, the patches along an axis interleave. */
static int64_t patches_along(const WindowAxis *axis) {
    int64_t period = SPAN * axis->dilation;
    return axis->output / period * axis->dilation + min_of(axis->output % period, axis->dilation);
}

INLINE int64_t patch_start(int64_t index, int64_t dilation) {
    return dilation == 1 ? index * SPAN : index / dilation * dilation * SPAN + index % dilation;
}

static void find_corners(const Schedule *schedule, int64_t first, Block *block) {
    const Winograd *plan = &schedule->plan;
    int64_t sizes[3] = {1, schedule->down, schedule->across};
    Position patch = position_of(first, sizes);
    for (int64_t i = 0; i < block->patches; i++, advance(&patch, sizes)) {
        int64_t y = patch.along[1];
        block->corners[i] =
            (Corner){patch.outer, plan->is_square ? patch_start(y, plan->y->dilation) : y,
                     patch_start(patch.along[2], plan->x->dilation)};
    }
}

/* One position of all the block's patches. `tile` has all but its rows. */
static void multiply_position(const Winograd *plan, const Block *block, const float *inputs,
                              Tile *tile) {
    const float *rows[TILE_ROWS];
    int64_t left = block->patches;
    tile->rows = rows;
    for (int64_t tiles = ceil_div(left, TILE_ROWS); tiles; tiles--) {
        tile->height = left == tiles * TILE_ROWS ? TILE_ROWS : (int)(left / tiles);
        for (int r = 0; r < tile->height; r++, inputs += plan->depth) rows[r] = inputs;
        multiply_tile(tile);
        tile->output += tile->height * tile->output_stride;
        tile->ahead += (uintptr_t)(tile->depth * tile->ahead_step);
        left -= tile->height;
    }
}

/* Memory to fetch while multiplying. */
typedef struct {
    const float *start;
    int64_t floats;
} Ahead;

/* The next panel; after the last, what the next block reads if that follows on along one line. */
static Ahead ahead_of(const Winograd *plan, const Block *block, const WeightPanel *panel) {
    const WindowAxis *y = plan->y, *x = plan->x;
    int64_t floats = y->kernel * x->kernel * plan->conv->depth * panel->padded_width;
    if (panel->column + panel->width < plan->conv->columns)
        return (Ahead){panel->weights + floats, floats};
    if (y->size > 1) return (Ahead){panel->weights, 0};
    Corner last = block->corners[block->patches - 1];
    int64_t column = min_of(last.x + x->kernel * x->dilation - x->before, x->size);
    return (Ahead){plan->input + last.image * plan->conv->image_pitch + column * x->pitch,
                   (block->patches + x->dilation) * SPAN * x->pitch};
}

static void multiply_panel(const Schedule *schedule, const Block *block, const WeightPanel *panel) {
    const Winograd *plan = &schedule->plan;
    Ahead ahead = ahead_of(plan, block, panel);
    int64_t steps =
        schedule->rows * plan->points * plan->depth * ceil_div(block->patches, TILE_ROWS);
    Tile tile = {
        .taps = 1,
        .output_stride = panel->padded_width,
        .width = (int)panel->padded_width,
        .ahead = (uintptr_t)ahead.start,
        .ahead_step = min_of(CACHE_LINE, ceil_div(ahead.floats * 4, steps)),
    };
    for (int64_t k = 0; k < plan->depth; k += schedule->chunk) {
        tile.depth = min_of(schedule->chunk, plan->depth - k);
        tile.accumulate = k > 0;
        for (int row = 0; row < schedule->rows; row++) {
            transform_weights(plan, panel, row, k, k + tile.depth, block->weights);
            for (int point = 0; point < plan->points; point++) {
                int position = row * plan->points + point;
                tile.panel = block->weights + point * plan->weights_pitch;
                tile.output = block->products + position * plan->products_pitch;
                multiply_position(plan, block, block->inputs + position * plan->inputs_pitch + k,
                                  &tile);
            }
        }
    }
}

/* A patch's outputs and residuals are scattered, so the processor does not foresee them. */
INLINE void prefetch_patch(const Winograd *plan, const WeightPanel *panel, const Corner *corner,
                           const Finish *finish, const float *output) {
    const WindowAxis *y = plan->y, *x = plan->x;
    int64_t first = (corner->image * y->output + corner->y) * x->output + corner->x;
    for (int i = 0; i < (plan->is_square ? SPAN : 1); i++) {
        for (int j = 0; j < SPAN; j++) {
            int64_t pixel = first + i * y->dilation * x->output + j * x->dilation;
            for (int64_t c = 0; c < panel->width; c += CACHE_LINE / sizeof(float)) {
                __builtin_prefetch(output + pixel * plan->conv->output_stride + c, 1);
                if (finish->residual)
                    __builtin_prefetch(finish->residual + pixel * finish->residual_stride + c);
                if (finish->late_residual)
                    __builtin_prefetch(finish->late_residual +
                                       pixel * finish->late_residual_stride + c);
            }
        }
    }
}

static void convolve_task(const void *context, int64_t task, int thread) {
    const Schedule *schedule = context;
    const Winograd *plan = &schedule->plan;
    const ConvArgs *conv = plan->conv;
    int64_t index = task / schedule->panels, column = task % schedule->panels * PANEL_WIDTH;
    int64_t first = index * schedule->block_size;
    Block block;
    block.weights = scratch_of(schedule->run, schedule->scratch, thread);
    block.products = block.weights + plan->points * plan->weights_pitch;
    block.inputs = block.products + schedule->rows * plan->points * plan->products_pitch;
    block.patches = min_of(schedule->block_size, schedule->patches - first);
    find_corners(schedule, first, &block);
    if (schedule->held[thread] != index) {
        for (int64_t i = 0; i < block.patches; i++)
            transform_patch(plan, block.corners[i],
                            block.inputs + i * (plan->has_few_patches ? LANES : plan->depth));
        schedule->held[thread] = index;
    }

    int64_t terms = plan->y->kernel * plan->x->kernel * conv->depth;
    int64_t width = min_of(PANEL_WIDTH, conv->columns - column);
    WeightPanel panel = {(const float *)at(schedule->run, conv->packed) + column * terms, column,
                         width, round_up(width, LANES)};
    if (plan->has_few_patches) multiply_few_patches(plan, &panel, block.inputs, block.products);
    else multiply_panel(schedule, &block, &panel);
    Finish finish = finish_at(schedule->run, &conv->epilogue, 0, column);
    float *output = (float *)at(schedule->run, conv->output) + column;
    for (int64_t i = 0; i < block.patches; i++) {
        if (i + PATCHES_AHEAD < block.patches)
            prefetch_patch(plan, &panel, &block.corners[i + PATCHES_AHEAD], &finish, output);
        recover_patch(plan, &panel, block.corners[i], block.products + i * panel.padded_width,
                      &finish, output);
    }
}

static Winograd plan_of(const WinogradArgs *args, const Run *run) {
    const ConvArgs *conv = &args->conv;
    Winograd plan = {
        .conv = conv,
        .y = &conv->window[1],
        .x = &conv->window[2],
        .input = at(run, conv->input),
        .zeros = at(run, conv->zeros),
        .is_square = args->is_square,
        .points = (int)args->taps + SPAN - 1,
        .taps = (int)args->taps,
        .segments_across = ceil_div(conv->window[2].kernel, args->taps),
    };
    plan.segments = plan.is_square ? 1 : plan.y->kernel * plan.segments_across;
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

Status epkit_winograd(const WinogradArgs *args, Run *run) {
    const ConvArgs *conv = &args->conv;
    int64_t held[POOL_MAX_THREADS];
    Schedule schedule = {
        .plan = plan_of(args, run),
        .run = run,
        .scratch = args->scratch,
        .rows = args->is_square ? SQUARE_POINTS : 1,
        .panels = ceil_div(conv->columns, PANEL_WIDTH),
        .held = held,
    };
    Winograd *plan = &schedule.plan;
    schedule.down = plan->is_square ? patches_along(plan->y) : plan->y->output;
    schedule.across = patches_along(plan->x);
    schedule.patches = conv->images * schedule.down * schedule.across;

    /* Only now are the sizes known. Transforming the weights costs about as much as four patches.
     */
    int64_t products = schedule.rows * plan->points * plan->segments * (schedule.patches + 4);
    if (products >= pixel_count(conv) * plan->y->kernel * plan->x->kernel)
        return epkit_conv(conv, run);

    int threads = threads_for(run, 0.01 * (double)products * (double)(conv->depth * conv->columns));
    for (int thread = 0; thread < threads; thread++) held[thread] = -1;
    cut_blocks(&schedule, min_of(args->block_patches, MAX_PATCHES), threads);
    int64_t width = min_of(PANEL_WIDTH, round_up(conv->columns, LANES));
    schedule.chunk = even_part(plan->depth, args->chunk_depth);
    plan->weights_pitch = pitch_for(schedule.chunk * width);
    plan->products_pitch = pitch_for(schedule.block_size * width);
    /* Narrower builds have too few registers, or too few lanes to a chunk. */
    plan->has_few_patches = LANES == 16 && plan->is_square && schedule.patches == FEW_PATCHES &&
                            conv->depth % LANES == 0;
    plan->inputs_pitch =
        plan->has_few_patches ? FEW_PATCHES * LANES : pitch_for(schedule.block_size * plan->depth);
    return run_tasks(run, threads, schedule.blocks * schedule.panels, convolve_task, &schedule);
}
