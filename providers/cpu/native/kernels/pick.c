#include "kernels/pick.h"

#include <string.h>

INLINE bool pick_fixed(Picking on, ElementType index_type, int64_t bytes, int64_t pitch,
                       int64_t step) {
#pragma GCC unroll 4
    for (int64_t i = 0; i < on.count; i++) {
        int64_t index = integer_at(index_type, on.indices, i);
        if (__builtin_expect((uint64_t)index >= (uint64_t)on.size, 0)) {
            if (index >= 0 || index < -on.size) return false;
            index += on.size;
        }
        memcpy(on.target + i * bytes, on.table + (index * pitch + i * step) * bytes, (size_t)bytes);
    }
    return true;
}

INLINE bool pick_sized(const Picking *on, ElementType index_type, int64_t bytes) {
    if (index_type == TYPE_INT32) return pick_fixed(*on, TYPE_INT32, bytes, on->pitch, on->step);
    if (on->pitch == 1 && !on->step) return pick_fixed(*on, TYPE_INT64, bytes, 1, 0);
    return pick_fixed(*on, TYPE_INT64, bytes, on->pitch, on->step);
}

bool pick_elements(const Picking *picking, ElementType index_type, int64_t element_size) {
    if (element_size == 1) return pick_sized(picking, index_type, 1);
    if (element_size == 2) return pick_sized(picking, index_type, 2);
    return element_size == 4 ? pick_sized(picking, index_type, 4)
                             : pick_sized(picking, index_type, 8);
}
