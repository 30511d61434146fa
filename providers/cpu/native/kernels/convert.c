#include "kernels/convert.h"

#include <math.h>

#include "simd/halves.h"

INLINE float float_of_bits(uint32_t bits) {
    float x;
    memcpy(&x, &bits, sizeof x);
    return x;
}

INLINE uint32_t bits_of_float(float x) {
    uint32_t bits;
    memcpy(&bits, &x, sizeof bits);
    return bits;
}

INLINE float from_half(uint16_t half) {
    uint32_t sign = (uint32_t)(half & 0x8000) << 16, rest = (uint32_t)(half & 0x7fff) << 13;
    /* Multiplying moves the exponent's bias, and makes subnormals normal. */
    uint32_t finite = bits_of_float(float_of_bits(rest) * 0x1p112f);
    return float_of_bits(sign | (rest >= 0x7c00u << 13 ? rest | 0x7f800000u : finite));
}

INLINE uint16_t to_half(float x) {
    uint32_t bits = bits_of_float(x), sign = bits >> 16 & 0x8000, rest = bits & 0x7fffffff;
    /* At 0.5, a float's last place is the smallest half's, so the addition rounds for us. */
    uint32_t subnormal = bits_of_float(float_of_bits(rest) + 0.5f) - bits_of_float(0.5f);
    uint32_t normal = (rest - (112u << 23) + 0xfff + (rest >> 13 & 1)) >> 13;
    uint32_t special = rest > 0x7f800000 ? 0x7e00 : 0x7c00;
    return (uint16_t)(sign | (rest >= 143u << 23  ? special
                              : rest < 113u << 23 ? subnormal
                                                  : normal));
}

INLINE uint16_t to_bfloat(float x) {
    uint32_t bits = bits_of_float(x);
    return (uint16_t)(x != x ? bits >> 16 | 0x40 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

static void widen(ElementType from, const uint16_t *source, float *restrict target, int64_t count) {
    int64_t i = 0;
    if (from == TYPE_BFLOAT16)
        for (; i < count; i++) target[i] = float_of_bits((uint32_t)source[i] << 16);
#if defined(HAS_HALVES)
    for (; i + LANES <= count; i += LANES) store(target + i, load_halves(source + i));
#endif
    for (; i < count; i++) target[i] = from_half(source[i]);
}

static void narrow(ElementType to, const float *source, uint16_t *restrict target, int64_t count) {
    int64_t i = 0;
    if (to == TYPE_BFLOAT16)
        for (; i < count; i++) target[i] = to_bfloat(source[i]);
#if defined(HAS_HALVES)
    for (; i + LANES <= count; i += LANES) store_halves(target + i, load(source + i));
#endif
    for (; i < count; i++) target[i] = to_half(source[i]);
}

/* `x`, or -limit if it is no nearer to zero than that. Choosing by bits keeps out a branch. */
INLINE double within(ElementType type, double x, float limit) {
    if (type == TYPE_FLOAT32) {
        uint32_t fits = -(uint32_t)(fabsf((float)x) < limit);
        return float_of_bits((bits_of_float((float)x) & fits) | (bits_of_float(-limit) & ~fits));
    }
    union {
        double number;
        uint64_t bits;
    } own = {x}, lowest = {-limit};
    uint64_t fits = -(uint64_t)(fabs(x) < limit);
    own.bits = (own.bits & fits) | (lowest.bits & ~fits);
    return own.number;
}

INLINE void convert_real(ElementType from, ElementType to, double x, void *target, int64_t i) {
    if (is_real(to)) put_real(to, target, i, x);
    else if (to == TYPE_BOOL) put_integer(TYPE_UINT8, target, i, x != 0);
    else if (to == TYPE_INT64 || to == TYPE_UINT32)
        put_integer(to, target, i, (uint64_t)(int64_t)within(from, x, 0x1p63f));
    else put_integer(to, target, i, (uint64_t)(int32_t)within(from, x, 0x1p31f));
}

INLINE void convert_integer(ElementType from, ElementType to, int64_t x, void *target, int64_t i) {
    if (!is_real(to)) put_integer(to, target, i, (uint64_t)x);
    else if (size_of_type(from) < 4 && to == TYPE_FLOAT32) ((float *)target)[i] = (float)(int32_t)x;
    else if (size_of_type(from) < 4) ((double *)target)[i] = (int32_t)x;
    else if (to == TYPE_FLOAT32)
        ((float *)target)[i] = from == TYPE_UINT64 ? (float)(uint64_t)x : (float)x;
    else ((double *)target)[i] = from == TYPE_UINT64 ? (double)(uint64_t)x : (double)x;
}

/* The compiler vectorizes it. */
INLINE void convert_fixed(ElementType to, ElementType from, const void *source,
                          void *restrict target, int64_t count) {
    for (int64_t i = 0; i < count && from != to; i++) {
        if (is_real(from)) convert_real(from, to, real_at(from, source, i), target, i);
        else convert_integer(from, to, integer_at(from, source, i), target, i);
    }
}

INLINE void convert_from(ElementType from, ElementType to, const void *source, void *target,
                         int64_t count) {
    WITH_TYPE(to, convert_fixed, from, source, target, count)
}

void convert(ElementType from, ElementType to, const void *source, void *target, int64_t count) {
    if (from == to) {
        memcpy(target, source, (size_t)(count * size_of_type(from)));
    } else if (from > TYPE_FLOAT64) {
        widen(from, source, target, count);
    } else if (to > TYPE_FLOAT64) {
        narrow(to, source, target, count);
    } else {
        WITH_TYPE(from, convert_from, to, source, target, count)
    }
}
