#include "kernels/convert.h"

#include "simd/bytes.h"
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

INLINE float element_at(ElementType type, const void *source, int64_t i) {
    switch (type) {
    case TYPE_FLOAT32: return ((const float *)source)[i];
    case TYPE_FLOAT16: return from_half(((const uint16_t *)source)[i]);
    case TYPE_BOOL: return ((const uint8_t *)source)[i] != 0;
    case TYPE_UINT8: return ((const uint8_t *)source)[i];
    case TYPE_INT8: return ((const int8_t *)source)[i];
    case TYPE_INT32: return (float)((const int32_t *)source)[i];
    case TYPE_INT64: return (float)((const int64_t *)source)[i];
    }
    return 0;
}

/* The compiler vectorizes the first two loops. */
INLINE void widen(ElementType type, const void *restrict source, int64_t stride,
                  float *restrict target, int64_t count) {
    if (stride == 1) {
        for (int64_t i = 0; i < count; i++) target[i] = element_at(type, source, i);
    } else if (stride == 0) {
        float x = element_at(type, source, 0);
        for (int64_t i = 0; i < count; i++) target[i] = x;
    } else {
        for (int64_t i = 0; i < count; i++) target[i] = element_at(type, source, i * stride);
    }
}

static void widen_halves(const uint16_t *source, int64_t stride, float *target, int64_t count) {
    int64_t i = 0;
#if defined(HAS_HALVES)
    for (; stride == 1 && i + LANES <= count; i += LANES)
        store(target + i, load_halves(source + i));
#endif
    if (i < count) widen(TYPE_FLOAT16, source + i, stride, target + i, count - i);
}

static void narrow_to_halves(const float *restrict source, uint16_t *restrict target,
                             int64_t count) {
    int64_t i = 0;
#if defined(HAS_HALVES)
    for (; i + LANES <= count; i += LANES) store_halves(target + i, load(source + i));
#endif
    for (; i < count; i++) target[i] = to_half(source[i]);
}

void to_floats(ElementType type, const void *source, int64_t stride, float *target, int64_t count) {
    switch (type) {
    case TYPE_FLOAT32: widen(TYPE_FLOAT32, source, stride, target, count); break;
    case TYPE_FLOAT16: widen_halves(source, stride, target, count); break;
    case TYPE_BOOL: widen(TYPE_BOOL, source, stride, target, count); break;
    case TYPE_UINT8: widen(TYPE_UINT8, source, stride, target, count); break;
    case TYPE_INT8: widen(TYPE_INT8, source, stride, target, count); break;
    case TYPE_INT32: widen(TYPE_INT32, source, stride, target, count); break;
    case TYPE_INT64: widen(TYPE_INT64, source, stride, target, count); break;
    }
}

static void to_bytes(const float *source, uint8_t *target, int64_t count, float lowest) {
    int64_t i = 0;
    for (; i + LANES <= count; i += LANES) {
        Vector x = saturated(load(source + i), lowest, lowest + 255);
        store_bytes(target + i, nearest_low_bits(x), LANES);
    }
    Vector x = saturated(load_some(source + i, count - i), lowest, lowest + 255);
    store_bytes(target + i, nearest_low_bits(x), count - i);
}

void from_floats(ElementType type, const float *restrict source, void *restrict target,
                 int64_t count) {
    if (type == TYPE_FLOAT32) {
        memcpy(target, source, (size_t)count * sizeof(float));
    } else if (type == TYPE_FLOAT16) {
        narrow_to_halves(source, target, count);
    } else if (type == TYPE_BOOL) {
        for (int64_t i = 0; i < count; i++) ((uint8_t *)target)[i] = source[i] != 0.0f;
    } else {
        to_bytes(source, target, count, type == TYPE_INT8 ? -128.0f : 0.0f);
    }
}
