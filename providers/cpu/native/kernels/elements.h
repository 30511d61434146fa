/* Elements of any type, as 64-bit integers or as doubles. Given a constant type, the compiler
 * narrows a loop over these to that type's own vectors. */
#pragma once
#include "runtime/run.h"

INLINE int64_t size_of_type(ElementType type) {
    static const int64_t sizes[] = {
        [TYPE_BOOL] = 1,     [TYPE_UINT8] = 1,   [TYPE_INT8] = 1,    [TYPE_UINT16] = 2,
        [TYPE_INT16] = 2,    [TYPE_UINT32] = 4,  [TYPE_INT32] = 4,   [TYPE_UINT64] = 8,
        [TYPE_INT64] = 8,    [TYPE_FLOAT32] = 4, [TYPE_FLOAT64] = 8, [TYPE_FLOAT16] = 2,
        [TYPE_BFLOAT16] = 2,
    };
    return sizes[type];
}

/* Calls `function` with the type as a constant, which gives each type code of its own. */
#define WITH_TYPE(type, function, ...)                                                             \
    switch (type) {                                                                                \
    case TYPE_BOOL: function(TYPE_BOOL, __VA_ARGS__); break;                                       \
    case TYPE_UINT8: function(TYPE_UINT8, __VA_ARGS__); break;                                     \
    case TYPE_INT8: function(TYPE_INT8, __VA_ARGS__); break;                                       \
    case TYPE_UINT16: function(TYPE_UINT16, __VA_ARGS__); break;                                   \
    case TYPE_INT16: function(TYPE_INT16, __VA_ARGS__); break;                                     \
    case TYPE_UINT32: function(TYPE_UINT32, __VA_ARGS__); break;                                   \
    case TYPE_INT32: function(TYPE_INT32, __VA_ARGS__); break;                                     \
    case TYPE_UINT64: function(TYPE_UINT64, __VA_ARGS__); break;                                   \
    case TYPE_INT64: function(TYPE_INT64, __VA_ARGS__); break;                                     \
    case TYPE_FLOAT32: function(TYPE_FLOAT32, __VA_ARGS__); break;                                 \
    case TYPE_FLOAT64: function(TYPE_FLOAT64, __VA_ARGS__); break;                                 \
    default: break;                                                                                \
    }

INLINE bool is_real(ElementType type) { return type >= TYPE_FLOAT32; }

INLINE int64_t integer_at(ElementType type, const void *source, int64_t i) {
    switch (type) {
    case TYPE_BOOL: return ((const uint8_t *)source)[i] != 0;
    case TYPE_UINT8: return ((const uint8_t *)source)[i];
    case TYPE_INT8: return ((const int8_t *)source)[i];
    case TYPE_UINT16: return ((const uint16_t *)source)[i];
    case TYPE_INT16: return ((const int16_t *)source)[i];
    case TYPE_UINT32: return ((const uint32_t *)source)[i];
    case TYPE_INT32: return ((const int32_t *)source)[i];
    default: return ((const int64_t *)source)[i];
    }
}

/* Keeps the low bits. */
INLINE void put_integer(ElementType type, void *target, int64_t i, uint64_t value) {
    if (type == TYPE_BOOL) ((uint8_t *)target)[i] = value != 0;
    else if (size_of_type(type) == 1) ((uint8_t *)target)[i] = (uint8_t)value;
    else if (size_of_type(type) == 2) ((uint16_t *)target)[i] = (uint16_t)value;
    else if (size_of_type(type) == 4) ((uint32_t *)target)[i] = (uint32_t)value;
    else ((uint64_t *)target)[i] = value;
}

INLINE bool is_below(ElementType type, int64_t a, int64_t b) {
    return type == TYPE_UINT64 ? (uint64_t)a < (uint64_t)b : a < b;
}

/* These two take float32 and float64. */
INLINE double real_at(ElementType type, const void *source, int64_t i) {
    return type == TYPE_FLOAT32 ? ((const float *)source)[i] : ((const double *)source)[i];
}

INLINE void put_real(ElementType type, void *target, int64_t i, double value) {
    if (type == TYPE_FLOAT32) ((float *)target)[i] = (float)value;
    else ((double *)target)[i] = value;
}

/* An integer that orders as the element does, or the other way round if `flip` is -1. Both zeros
 * are alike, and a NaN is the highest either way. */
INLINE int64_t rank_at(ElementType type, const void *source, int64_t i, int64_t flip) {
    if (!is_real(type))
        return integer_at(type, source, i) ^ (type == TYPE_UINT64 ? INT64_MIN : 0) ^ flip;
    union {
        double number;
        int64_t bits;
    } x = {real_at(type, source, i)};
    const int64_t size = x.bits & INT64_MAX, sign = x.bits >> 63;
    return size > 0x7ffll << 52 ? INT64_MAX : ((size ^ sign) - sign) ^ flip;
}
