#include "abi/movement.h"
#include "simd/vector.h"

enum { PATCH_ELEMENTS = 4096, TRANSPOSED_SIDE = 64 };

typedef enum { BY_ELEMENTS, TRANSPOSES, MAKES_PIXELS, MAKES_PLANES } Method;

/* The two innermost axes are cut into patches, and a task copies one. */
typedef struct {
    const CopyArgs *args;
    const char *source;
    char *target;
    int64_t height, width, patches_down, patches_across;
    Method method;
} Copy;

typedef struct {
    const char *source;
    char *target;
    CopyAxis down, across;
} Patch;

INLINE void copy_elements(const Patch *patch, int64_t size) {
    CopyAxis down = patch->down, across = patch->across;
    for (int64_t i = 0; i < down.count; i++) {
        const char *source = patch->source + i * down.source * size;
        char *target = patch->target + i * down.target * size;
        if (across.source == 1 && across.target == 1 && across.count * size >= 16) {
            memcpy(target, source, (size_t)(across.count * size));
            continue;
        }
        if (across.source == 0 && across.target == 1) {
            int64_t element = 0; /* a local, so that the loop is vectorized */
            memcpy(&element, source, (size_t)size);
            for (int64_t j = 0; j < across.count; j++)
                memcpy(target + j * size, &element, (size_t)size);
            continue;
        }
        for (int64_t j = 0; j < across.count; j++)
            memcpy(target + j * across.target * size, source + j * across.source * size,
                   (size_t)size);
    }
}

/* Four-byte elements that are adjacent downwards in the source, and across in the target. */
static void copy_transposed(const Patch *patch) {
    const float *source = (const float *)patch->source;
    float *target = (float *)patch->target;
    for (int64_t i = 0; i < patch->down.count; i += LANES) {
        int64_t height = min_of(LANES, patch->down.count - i);
        for (int64_t j = 0; j < patch->across.count; j += LANES) {
            int64_t width = min_of(LANES, patch->across.count - j);
            Vector square[LANES];
#pragma GCC unroll 16
            for (int k = 0; k < LANES; k++)
                square[k] = k < width
                                ? load_some(source + (j + k) * patch->across.source + i, height)
                                : splat(0.0f);
            transpose(square);
            for (int k = 0; k < height; k++)
                store_some(target + (i + k) * patch->down.target + j, square[k], width);
        }
    }
}

/* Between a few planes and dense pixels, which would leave a square of vectors nearly empty. With
 * constant `planes` and `size`, the compiler vectorizes it. */
INLINE void weave(const char *restrict source, char *restrict target, const Patch *patch,
                  int planes, size_t size, bool makes_pixels) {
    const int64_t pixels = makes_pixels ? patch->down.count : patch->across.count;
    const int64_t pitch = makes_pixels ? patch->across.source : patch->down.target;
    for (int64_t i = 0; i < pixels; i++) {
#pragma GCC unroll 4
        for (int j = 0; j < planes; j++) {
            int64_t woven = (i * planes + j) * (int64_t)size,
                    apart = (j * pitch + i) * (int64_t)size;
            memcpy(target + (makes_pixels ? woven : apart), source + (makes_pixels ? apart : woven),
                   size);
        }
    }
}

INLINE void weave_planes(const Patch *patch, int64_t planes, size_t size, bool makes_pixels) {
    if (planes == 2) weave(patch->source, patch->target, patch, 2, size, makes_pixels);
    else if (planes == 3) weave(patch->source, patch->target, patch, 3, size, makes_pixels);
    else weave(patch->source, patch->target, patch, 4, size, makes_pixels);
}

static void copy_woven(const Copy *copy, const Patch *patch) {
    const bool is_bytes = copy->args->element_size == 1;
    if (copy->method == MAKES_PIXELS && is_bytes) weave_planes(patch, patch->across.count, 1, true);
    else if (copy->method == MAKES_PIXELS) weave_planes(patch, patch->across.count, 4, true);
    else if (is_bytes) weave_planes(patch, patch->down.count, 1, false);
    else weave_planes(patch, patch->down.count, 4, false);
}

/* Three planes of bytes, into pixels of four of which the last must stay. */
static void interleave_three_bytes(const uint8_t *restrict source, int64_t plane,
                                   uint8_t *restrict target, int64_t pixels) {
    for (int64_t i = 0; i < pixels - 1; i++) {
        uint32_t pixel;
        memcpy(&pixel, target + 4 * i, sizeof pixel);
        pixel &= 0xff000000;
        for (int j = 0; j < 3; j++) pixel |= (uint32_t)source[j * plane + i] << 8 * j;
        memcpy(target + 4 * i, &pixel, sizeof pixel);
    }
    for (int j = 0; j < 3; j++) target[4 * (pixels - 1) + j] = source[j * plane + pixels - 1];
}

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
    int64_t size = copy->args->element_size;
    (void)thread;
    for (int64_t index = begin; index < end; index++) {
        Patch patch = patch_of(copy, index);
        if (copy->method == TRANSPOSES) copy_transposed(&patch);
        else if (copy->method != BY_ELEMENTS) copy_woven(copy, &patch);
        else if (size == 1 && patch.down.source == 1 && patch.down.target == 4 &&
                 copy->args->across.count == 3 && patch.across.target == 1)
            interleave_three_bytes((const uint8_t *)patch.source, patch.across.source,
                                   (uint8_t *)patch.target, patch.down.count);
        else if (size == 1) copy_elements(&patch, 1);
        else if (size == 2) copy_elements(&patch, 2);
        else if (size == 4) copy_elements(&patch, 4);
        else copy_elements(&patch, 8);
    }
}

static Method method_to_cross(CopyAxis down, CopyAxis across, int64_t size) {
    if (min_of(down.count, across.count) < 2 || (size != 1 && size != 4)) return BY_ELEMENTS;
    if (across.count <= 4 && down.target == across.count) return MAKES_PIXELS;
    if (down.count <= 4 && across.source == down.count) return MAKES_PLANES;
    return size == 4 && min_of(down.count, across.count) > 2 ? TRANSPOSES : BY_ELEMENTS;
}

Status epkit_copy(const CopyArgs *args, Run *run) {
    CopyAxis down = args->down, across = args->across;
    int64_t outer = 1;
    for (int axis = 0; axis < args->outer_rank; axis++) outer *= args->outer[axis].count;
    if (!outer || !down.count || !across.count) return STATUS_OK;
    Copy copy = {.args = args, .source = at(run, args->source), .target = at(run, args->target)};
    bool crosses = down.source == 1 && across.target == 1 && across.source > 1;
    copy.method = crosses ? method_to_cross(down, across, args->element_size) : BY_ELEMENTS;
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
