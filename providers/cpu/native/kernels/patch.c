#include "kernels/patch.h"

#include "simd/loops.h"
#include "simd/narrow.h"

enum { FEW = 4 };

/* With constant strides, the compiler vectorizes it. */
INLINE void copy_rows(Patch patch, int64_t source_stride, int64_t target_stride, int64_t size) {
    for (int64_t i = 0; i < patch.down.count; i++) {
        const char *restrict source = patch.source + i * patch.down.source * size;
        char *restrict target = patch.target + i * patch.down.target * size;
        int64_t first = 0;
        memcpy(&first, source, (size_t)size);
        INDEPENDENT
        for (int64_t j = 0; j < patch.across.count; j++)
            memcpy(target + j * target_stride * size,
                   source_stride ? source + j * source_stride * size : (const char *)&first,
                   (size_t)size);
    }
}

INLINE void copy_by_rows(Patch patch, int64_t size) {
    const CopyAxis down = patch.down, across = patch.across;
    if (across.count < (across.source == 1 && across.target == 1 ? 3 : 2 * FEW) &&
        down.count > across.count) {
        patch.down = across, patch.across = down; /* the longer loop goes inside */
        copy_rows(patch, down.source, down.target, size);
    } else if (across.target != 1) {
        copy_rows(patch, across.source, across.target, size);
    } else if (across.source == 1) {
        for (int64_t i = 0; i < down.count; i++)
            copy_row(patch.source + i * down.source * size, patch.target + i * down.target * size,
                     across.count * size);
    } else if (across.source == 0) {
        copy_rows(patch, 0, 1, size);
    } else if (across.source == 2) {
        copy_rows(patch, 2, 1, size);
    } else if (across.source == -1) {
        copy_rows(patch, -1, 1, size);
    } else {
        copy_rows(patch, across.source, 1, size);
    }
}

/* Elements that are adjacent downwards in the source, and across in the target. Each takes a lane.
 */
INLINE void copy_transposed(Patch patch, int64_t size) {
    for (int64_t i = 0; i < patch.down.count; i += LANES) {
        const int64_t height = min_of(LANES, patch.down.count - i);
        for (int64_t j = 0; j < patch.across.count; j += LANES) {
            const int64_t width = min_of(LANES, patch.across.count - j);
            const char *column = patch.source + (j * patch.across.source + i) * size;
            char *row = patch.target + (i * patch.down.target + j) * size;
            Vector square[LANES];
#pragma GCC unroll 16
            for (int k = 0; k < LANES; k++, column += patch.across.source * size)
                square[k] = k < width ? (Vector)load_narrow(column, height, size) : splat(0.0f);
            transpose(square);
            for (int k = 0; k < height; k++, row += patch.down.target * size)
                store_narrow(row, (Ints)square[k], width, size);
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

INLINE void copy_sized(const Patch *patch, int64_t size) {
    const CopyAxis down = patch->down, across = patch->across;
    const bool crosses = down.source == 1 && across.target == 1 && across.source != 1 &&
                         min_of(down.count, across.count) > 1;
    if (crosses && across.count <= FEW && down.target == across.count)
        weave_planes(patch, across.count, (size_t)size, true);
    else if (crosses && down.count <= FEW && across.source == down.count)
        weave_planes(patch, down.count, (size_t)size, false);
    else if (crosses && size == 1 && across.count == 3 && down.target == 4)
        interleave_three_bytes((const uint8_t *)patch->source, across.source,
                               (uint8_t *)patch->target, down.count);
    else if (crosses && size <= 4 && across.source && min_of(down.count, across.count) > 2)
        copy_transposed(*patch, size);
    else copy_by_rows(*patch, size);
}

void copy_patch(const Patch *patch, int64_t element_size) {
    if (!patch->down.count || !patch->across.count) return;
    if (element_size == 1) copy_sized(patch, 1);
    else if (element_size == 2) copy_sized(patch, 2);
    else if (element_size == 4) copy_sized(patch, 4);
    else copy_sized(patch, 8);
}
