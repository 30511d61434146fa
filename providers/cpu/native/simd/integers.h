/* Sums of products of 8-bit integers. Used as stated, none saturates, and 32-bit sums wrap.
 *
 * Only sources that include this header are compiled again for the builds that add a dot-product
 * instruction; those builds share every other object with the build that they extend. */
#pragma once
#include "simd/vector.h"

#if defined(USE_AVX512) && defined(__AVX512VNNI__)
#define USE_VNNI "vpdpbusd"
#define WORD_VNNI "vpdpwssd"
#elif defined(USE_AVX2) && defined(__AVXVNNI__)
#define USE_VNNI "%{vex%} vpdpbusd"
#define WORD_VNNI "%{vex%} vpdpwssd"
#elif defined(USE_NEON) && defined(__ARM_FEATURE_DOTPROD)
#define USE_SDOT
#elif defined(USE_AVX512) || defined(USE_AVX2)
#define USE_PAIRS
#endif

/* Lane i of an Ints lies over bytes 4i to 4i + 3, and over shorts 2i and 2i + 1. */
typedef uint8_t UnsignedBytes __attribute__((vector_size(LANES * 4)));
typedef int8_t SignedBytes __attribute__((vector_size(LANES * 4)));
typedef int16_t Shorts __attribute__((vector_size(LANES * 4)));
typedef uint16_t UnsignedShorts __attribute__((vector_size(LANES * 4)));

INLINE Ints load_ints(const void *source) {
    Ints v;
    memcpy(&v, source, sizeof v);
    return v;
}

INLINE void store_ints(void *target, Ints v) { memcpy(target, &v, sizeof v); }

/* The four bytes at `source`, in every lane. */
INLINE Ints splat_four_bytes(const void *source) {
    int32_t four;
    memcpy(&four, source, sizeof four);
    return four + (Ints){0};
}

INLINE Ints add_wrapping(Ints a, Ints b) { return (Ints)((Bits)a + (Bits)b); }

/* Adds two products to each lane. Except on x86, each must fit in 16 bits. */
INLINE Ints add_pair_products(Ints sums, Shorts a, Shorts b) {
#if defined(USE_AVX512)
    return add_wrapping(sums, (Ints)_mm512_madd_epi16((__m512i)a, (__m512i)b));
#elif defined(USE_AVX2)
    return add_wrapping(sums, (Ints)_mm256_madd_epi16((__m256i)a, (__m256i)b));
#elif defined(USE_SSE)
    return add_wrapping(sums, (Ints)_mm_madd_epi16((__m128i)a, (__m128i)b));
#elif defined(USE_NEON)
    return (Ints)vpadalq_s16((int32x4_t)sums, (int16x8_t)(a * b));
#else
    Bits products = (Bits)(a * b);
    return add_wrapping(sums, ((Ints)(products << 16) >> 16) + ((Ints)products >> 16));
#endif
}

/* Adds two products of any size to each lane, whose halves are taken as 16-bit numbers. */
INLINE Ints add_short_products(Ints sums, Ints a, Ints b) {
#if defined(USE_VNNI)
    __asm__(WORD_VNNI " %2, %1, %0" : "+v"(sums) : "v"(a), "v"(b));
    return sums;
#elif defined(USE_AVX512) || defined(USE_AVX2)
    /* Left to itself, GCC moves the sums about, and reads `b` from memory for each. */
    Ints pairs;
    __asm__("vpmaddwd %3, %2, %1; vpaddd %1, %0, %0" : "+v"(sums), "=&v"(pairs) : "v"(a), "v"(b));
    return sums;
#elif defined(USE_SSE)
    sums = add_pair_products(sums, (Shorts)a, (Shorts)b);
    __asm__("" : "+v"(sums)); /* or GCC multiplies far ahead of adding, and runs out of registers */
    return sums;
#elif defined(USE_NEON)
    int32x4_t low = vmull_s16(vget_low_s16((int16x8_t)a), vget_low_s16((int16x8_t)b));
    return add_wrapping(sums, (Ints)vpaddq_s32(low, vmull_high_s16((int16x8_t)a, (int16x8_t)b)));
#else
    sums = add_wrapping(sums, ((Ints)((Bits)a << 16) >> 16) * ((Ints)((Bits)b << 16) >> 16));
    return add_wrapping(sums, (a >> 16) * (b >> 16));
#endif
}

/* Adds one product to each lane, of numbers that fit in 16 bits. */
INLINE Ints add_code_products(Ints sums, Ints codes, Ints weights) {
#if defined(USE_AVX512) || defined(USE_AVX2) || defined(USE_SSE)
    return add_short_products(sums, codes, weights & 0xffff);
#else
    return add_wrapping(sums, codes * weights);
#endif
}

/* Adds four products to each lane. */
INLINE Ints add_products(Ints sums, UnsignedBytes a, SignedBytes b) {
#if defined(USE_VNNI)
    /* Given the intrinsic, GCC 12 copies every sum to another register and back. */
    __asm__(USE_VNNI " %2, %1, %0" : "+v"(sums) : "v"(a), "v"(b));
    return sums;
#elif defined(USE_SDOT)
    /* The instruction takes signed bytes, and the top bit of `a` is worth -128 as one. */
    int32x4_t top = vdotq_s32(vdupq_n_s32(0), (int8x16_t)(a & 128), (int8x16_t)b);
    return (Ints)vsubq_s32(vdotq_s32((int32x4_t)sums, (int8x16_t)(a & 127), (int8x16_t)b), top);
#else
    UnsignedShorts pairs = (UnsignedShorts)a;
    sums = add_pair_products(sums, (Shorts)(pairs & 255), (Shorts)((UnsignedShorts)b << 8) >> 8);
    return add_pair_products(sums, (Shorts)(pairs >> 8), (Shorts)b >> 8);
#endif
}

/* The same where no byte of `a` exceeds 127, which is faster on every build without VNNI. On x86
 * it is enough that each pair of products sums within 16 bits. */
INLINE Ints add_small_products(Ints sums, UnsignedBytes a, SignedBytes b) {
#if defined(USE_VNNI)
    return add_products(sums, a, b);
#elif defined(USE_SDOT)
    return (Ints)vdotq_s32((int32x4_t)sums, (int8x16_t)a, (int8x16_t)b);
#elif defined(USE_AVX512)
    Shorts pairs = (Shorts)_mm512_maddubs_epi16((__m512i)a, (__m512i)b);
    return add_pair_products(sums, pairs, 1 + (Shorts){0});
#elif defined(USE_AVX2)
    Shorts pairs = (Shorts)_mm256_maddubs_epi16((__m256i)a, (__m256i)b);
    return add_pair_products(sums, pairs, 1 + (Shorts){0});
#elif defined(USE_NEON)
    int16x8_t low = vmull_s8(vget_low_s8((int8x16_t)a), vget_low_s8((int8x16_t)b));
    int16x8_t high = vmull_high_s8((int8x16_t)a, (int8x16_t)b);
    return (Ints)vpadalq_s16((int32x4_t)sums, vpaddq_s16(low, high));
#else
    return add_products(sums, a, b);
#endif
}

/* The fastest exact product of 8-bit matrices. Its left side is made of Operands, and its weights
 * are signed bytes. Each lane takes LANE_TERMS terms at a step. Builds with no product of bytes
 * widen the operands to 16 bits. */
#if defined(USE_VNNI) || defined(USE_PAIRS)
typedef uint8_t Operand;
#elif defined(USE_SDOT)
typedef int8_t Operand;
#else
typedef int16_t Operand;
#endif

enum { LANE_TERMS = 4 / sizeof(Operand), OPERAND_IS_SIGNED = (Operand)-1 < 1 };

#if defined(USE_VNNI) || defined(USE_SDOT)
enum { HAS_DOT_PRODUCT = 1 };
#else
enum { HAS_DOT_PRODUCT = 0 };
#endif

/* Whether each pair of terms is summed in 16 bits, which can saturate: see integer_tile.h. */
#if defined(USE_PAIRS)
enum { SUMS_PAIRS = 1 };
static const int16_t SHORT_ONES[2 * LANES]
    __attribute__((aligned(64))) = {[0 ... 2 * LANES - 1] = 1};
#else
enum { SUMS_PAIRS = 0 };
#endif

/* Operands or weights that are all 1, with which a product is a plain sum. */
INLINE Ints all_ones(void) { return (sizeof(Operand) == 1 ? 0x01010101 : 0x00010001) + (Ints){0}; }

/* Reads LANE_TERMS weights for each lane. */
INLINE Ints load_weights(const int8_t *source) {
#if defined(USE_VNNI) || defined(USE_SDOT) || defined(USE_PAIRS)
    return load_ints(source);
#elif defined(USE_SSE)
    __m128i bytes = _mm_loadl_epi64((const void *)source);
    return (Ints)_mm_srai_epi16(_mm_unpacklo_epi8(bytes, bytes), 8);
#elif defined(USE_NEON)
    return (Ints)vmovl_s8(vld1_s8(source));
#else
    int8_t bytes __attribute__((vector_size(LANES * 2)));
    memcpy(&bytes, source, sizeof bytes);
    return (Ints) __builtin_convertvector(bytes, Shorts);
#endif
}

INLINE Ints add_operand_products(Ints sums, Ints operands, Ints weights) {
#if defined(USE_VNNI)
    return add_products(sums, (UnsignedBytes)operands, (SignedBytes)weights);
#elif defined(USE_SDOT)
    return (Ints)vdotq_s32((int32x4_t)sums, (int8x16_t)operands, (int8x16_t)weights);
#elif defined(USE_AVX2)
    /* Left to itself, GCC gives the ones a register, and keeps a sum in memory instead. */
    Ints pairs;
    __asm__("vpmaddubsw %3, %2, %1; vpmaddwd %4, %1, %1; vpaddd %1, %0, %0"
            : "+v"(sums), "=&v"(pairs)
            : "v"(operands), "v"(weights), "m"(SHORT_ONES));
    return sums;
#else
    sums = SUMS_PAIRS ? add_small_products(sums, (UnsignedBytes)operands, (SignedBytes)weights)
                      : add_pair_products(sums, (Shorts)operands, (Shorts)weights);
#if defined(USE_AVX512) || defined(USE_SSE)
    __asm__("" : "+v"(sums)); /* or GCC multiplies far ahead of adding, and runs out of registers */
#endif
    return sums;
#endif
}

#if defined(USE_PAIRS)
/* The parts of `add_operand_products`, for sums that stay within 16 bits. They are assembly so
 * that GCC keeps their order, in which they need every register and no more. */
INLINE Shorts pair_sums(Ints operands, Ints weights) {
    Shorts pairs;
    __asm__ volatile("vpmaddubsw %2, %1, %0" : "=v"(pairs) : "v"(operands), "v"(weights));
    return pairs;
}

INLINE Shorts add_pair_sums(Shorts sums, Ints operands, Ints weights) {
    __asm__ volatile("vpaddw %1, %0, %0" : "+v"(sums) : "v"(pair_sums(operands, weights)));
    return sums;
}

INLINE Shorts short_ones(void) {
    Shorts ones;
    __asm__ volatile("vmovups %1, %0" : "=v"(ones) : "m"(SHORT_ONES));
    return ones;
}

INLINE void widen_into(Ints *sums, Shorts pairs, Shorts ones) {
    __asm__ volatile("vpmaddwd %2, %1, %1; vpaddd %0, %1, %1; vmovups %1, %0"
                     : "+m"(*sums), "+v"(pairs)
                     : "v"(ones));
}
#endif
