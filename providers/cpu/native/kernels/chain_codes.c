/* A chain's instructions between floats and integers of 8 or 16 bits. */
#include "kernels/elements.h"
#include "kernels/instruction.h"
#include "simd/narrow.h"

INLINE int32_t lowest_of(ElementType type) {
    return type == TYPE_INT8 ? INT8_MIN : type == TYPE_INT16 ? INT16_MIN : 0;
}

INLINE Vector floats_at(const void *source, int64_t i, int64_t count) {
    return load_some((const float *)source + i, count);
}

INLINE void quantize_lanes(int64_t size, float lowest, Operands on, int64_t i, int64_t count) {
    Vector steps =
        rounded(floats_at(on.a, i & on.reach_a, count) / floats_at(on.b, i & on.reach_b, count));
    Vector code = saturated(steps + floats_at(on.c, i & on.reach_c, count), lowest,
                            lowest + (size == 1 ? UINT8_MAX : UINT16_MAX));
    store_narrow((char *)on.target + i * size, nearest_low_bits(code), count, size);
}

INLINE void quantize_sized(int64_t size, float lowest, Operands on) {
    int64_t i = 0;
#pragma GCC unroll 2
    for (; i + LANES <= on.count; i += LANES) quantize_lanes(size, lowest, on, i, LANES);
    if (i < on.count) quantize_lanes(size, lowest, on, i, on.count - i);
}

void quantize_block(ElementType type, const Operands *on) {
    if (size_of_type(type) == 1) quantize_sized(1, (float)lowest_of(type), *on);
    else quantize_sized(2, (float)lowest_of(type), *on);
}

INLINE void dequantize_lanes(int64_t size, int32_t lowest, Operands on, int64_t i, int64_t count) {
    Ints bits = load_narrow((const char *)on.a + i * size, count, size);
    Vector steps = as_floats((bits ^ -lowest) + lowest) - floats_at(on.b, i & on.reach_b, count);
    store_some((float *)on.target + i, steps * floats_at(on.c, i & on.reach_c, count), count);
}

INLINE void dequantize_sized(int64_t size, int32_t lowest, Operands on) {
    int64_t i = 0;
#pragma GCC unroll 2
    for (; i + LANES <= on.count; i += LANES) dequantize_lanes(size, lowest, on, i, LANES);
    if (i < on.count) dequantize_lanes(size, lowest, on, i, on.count - i);
}

void dequantize_block(ElementType type, const Operands *on) {
    if (size_of_type(type) == 1) dequantize_sized(1, lowest_of(type), *on);
    else dequantize_sized(2, lowest_of(type), *on);
}
