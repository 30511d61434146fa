#include "kernels/patch.h"
#include "simd/vector.h"

enum { PATCH_ELEMENTS = 4096, TRANSPOSED_SIDE = 64 };

/* The two innermost axes are cut into patches, and a task copies one. */
typedef struct {
    const CopyArgs *args;
    const char *source;
    char *target;
    int64_t height, width, patches_down, patches_across;
} Copy;

static Patch patch_of(const Copy *copy, int64_t index) {
    const CopyAxis *axes = copy->args->outer;
    Patch patch = {.down = copy->args->down, .across = copy->args->across};
    int64_t column = index % copy->patches_across * copy->width;
    index /= copy->patches_across;
    int64_t row = index % copy->patches_down * copy->height;
    index /= copy->patches_down;
    int64_t source = row * patch.down.source + column * patch.across.source;
    int64_t target = row * patch.down.target + column * patch.across.target;
    for (int64_t axis = copy->args->outer_rank - 1; index; index /= axes[axis--].count) {
        source += index % axes[axis].count * axes[axis].source;
        target += index % axes[axis].count * axes[axis].target;
    }
    patch.source = copy->source + source * copy->args->element_size;
    patch.target = copy->target + target * copy->args->element_size;
    patch.down.count = min_of(copy->height, patch.down.count - row);
    patch.across.count = min_of(copy->width, patch.across.count - column);
    return patch;
}

static void copy_range(const void *context, int64_t begin, int64_t end, int thread) {
    const Copy *copy = context;
    (void)thread;
    for (int64_t index = begin; index < end; index++) {
        Patch patch = patch_of(copy, index);
        copy_patch(&patch, copy->args->element_size);
    }
}

Status epkit_copy(const CopyArgs *args, Run *run) {
    CopyAxis down = args->down, across = args->across;
    int64_t outer = 1;
    for (int axis = 0; axis < args->outer_rank; axis++) outer *= args->outer[axis].count;
    if (!outer || !down.count || !across.count) return STATUS_OK;
    Copy copy = {.args = args, .source = at(run, args->source), .target = at(run, args->target)};
    bool crosses = down.source == 1 && across.target == 1 && across.source > 1;
    bool is_square = crosses && down.count >= TRANSPOSED_SIDE;
    copy.width =
        min_of(across.count, is_square ? TRANSPOSED_SIDE
                                       : PATCH_ELEMENTS / (crosses ? min_of(down.count, 16) : 1));
    copy.height = min_of(down.count, round_up(PATCH_ELEMENTS / copy.width, crosses ? LANES : 1));
    copy.patches_down = ceil_div(down.count, copy.height);
    copy.patches_across = ceil_div(across.count, copy.width);
    double nanoseconds = 10 + (double)(copy.height * copy.width) * (across.source == 1 ? 0.1 : 0.3);
    return run_ranges(run, outer * copy.patches_down * copy.patches_across, nanoseconds, copy_range,
                      &copy);
}
