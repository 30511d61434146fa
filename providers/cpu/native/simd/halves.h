/* Between float16 in memory and whole vectors, where the processor has an instruction for it. */
#pragma once
#include "simd/vector.h"

#if defined(USE_AVX512) || defined(USE_AVX2) || defined(USE_NEON)
#define HAS_HALVES

INLINE Vector load_halves(const uint16_t *source) {
#if defined(USE_AVX512)
    return _mm512_cvtph_ps(_mm256_loadu_si256((const void *)source));
#elif defined(USE_AVX2)
    return _mm256_cvtph_ps(_mm_loadu_si128((const void *)source));
#else
    return vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16(source)));
#endif
}

INLINE void store_halves(uint16_t *target, Vector v) {
#if defined(USE_AVX512)
    _mm256_storeu_si256((void *)target, _mm512_cvtps_ph(v, _MM_FROUND_TO_NEAREST_INT));
#elif defined(USE_AVX2)
    _mm_storeu_si128((void *)target, _mm256_cvtps_ph(v, _MM_FROUND_TO_NEAREST_INT));
#else
    vst1_u16(target, vreinterpret_u16_f16(vcvt_f16_f32(v)));
#endif
}
#endif

/* The bits of 16-bit elements, in the low half of each lane. */
INLINE Bits load_shorts(const uint16_t *source) {
#if defined(USE_AVX512)
    return (Bits)_mm512_cvtepu16_epi32(_mm256_loadu_si256((const void *)source));
#elif defined(USE_AVX2)
    return (Bits)_mm256_cvtepu16_epi32(_mm_loadu_si128((const void *)source));
#else
    uint16_t shorts __attribute__((vector_size(LANES * 2)));
    memcpy(&shorts, source, sizeof shorts);
    return __builtin_convertvector(shorts, Bits);
#endif
}

INLINE void store_shorts(uint16_t *target, Bits v) {
    typedef uint16_t LowHalves __attribute__((vector_size(LANES * 2)));
    const LowHalves shorts = __builtin_convertvector(v, LowHalves);
    memcpy(target, &shorts, sizeof shorts);
}

/* Every build has these two. */
INLINE Vector load_finite_halves(const uint16_t *source) {
#if defined(HAS_HALVES)
    return load_halves(source);
#else
    int16_t halves __attribute__((vector_size(LANES * 2)));
    memcpy(&halves, source, sizeof halves);
    /* Multiplying moves the exponent's bias, and makes subnormals normal. */
    return (Vector)((Bits) __builtin_convertvector(halves, Ints) << 13 & 0x8fffe000u) * 0x1p112f;
#endif
}

INLINE Vector load_any_halves(const uint16_t *source) {
#if defined(HAS_HALVES)
    return load_halves(source);
#else
    const Vector x = load_finite_halves(source);
    return (Vector)((Ints)x | ((magnitude(x) >= 65536.0f) & 0x7f800000));
#endif
}

/* Whether widening as it multiplies costs this processor nothing: AMD's have other units for it. */
INLINE bool widens_for_free(void) {
#if defined(USE_AVX512) || defined(USE_AVX2)
    return __builtin_cpu_is("amd");
#else
    return false;
#endif
}
