#include "kernels/unary.h"

#include "simd/powers.h"

INLINE Vector sine(Vector x, bool quarter_turn) {
    Vector result = sine_bounded(x, quarter_turn);
    Ints is_far = magnitude(x) > LARGEST_REDUCED_ANGLE;
    if (!any_lane(is_far)) return result;
    for (int lane = 0; lane < LANES; lane++)
        if (is_far[lane]) result[lane] = quarter_turn ? cosf(x[lane]) : sinf(x[lane]);
    return result;
}

INLINE Vector compute(UnaryKind kind, Vector x, float alpha, float beta) {
    switch (kind) {
    case UNARY_NONE: return x;
    case UNARY_CLIP: return clamp(x, alpha, beta);
    case UNARY_ABS: return magnitude(x);
    case UNARY_ATAN: return arctangent(x);
    case UNARY_CEIL: return -floored(-x);
    case UNARY_COS: return sine(x, true);
    case UNARY_ELU: return choose(x < 0.0f, alpha * exp_minus_one(at_most(x, splat(0.0f))), x);
    case UNARY_ERF: return error_function(x);
    case UNARY_EXP: return exponential(x);
    case UNARY_EXPM1: return choose(x < 88.0f, exp_minus_one(x), exponential(x));
    case UNARY_FLOOR: return floored(x);
    case UNARY_GELU: return gelu(x);
    case UNARY_GELU_TANH: return gelu_tanh(x);
    case UNARY_HARD_SIGMOID: return clamp(x * alpha + beta, 0.0f, 1.0f);
    case UNARY_HARD_SWISH: return x * clamp(x * alpha + beta, 0.0f, 1.0f);
    case UNARY_LEAKY_RELU: return choose(x < 0.0f, x * alpha, x);
    case UNARY_LOG: return logarithm(x);
    case UNARY_LOG1P: return log_of_one_plus(x);
    case UNARY_NEG: return -x;
    case UNARY_POW: return power(x, splat(alpha));
    case UNARY_RECIPROCAL: return 1.0f / x;
    case UNARY_ROUND: return rounded(x);
    case UNARY_SIGMOID: return sigmoid(x);
    case UNARY_SIGN: return choose(magnitude(x) > 0.0f, with_sign_of(splat(1.0f), x), x + 0.0f);
    case UNARY_SIN: return sine(x, false);
    case UNARY_SOFTPLUS: return softplus(x);
    case UNARY_SQRT: return square_root(x);
    case UNARY_SQUARE: return x * x;
    case UNARY_SWISH: return swish(x, splat((float)(alpha * -M_LOG2E)));
    case UNARY_TANH: return hyperbolic_tangent(x);
    }
    return x;
}

typedef struct {
    const float *source;
    float *target;
    int64_t rows, width, stride;
    float alpha, beta;
} Block;

/* A function is a longer chain of dependent steps than a processor looks ahead, so a few overlap.
 */
enum { AT_ONCE = 3 };

/* `count` vectors from `offset` on, which lie `step` floats apart. */
INLINE void map_vectors(UnaryKind kind, Block block, int64_t offset, int64_t count, int64_t step) {
    for (; count >= AT_ONCE; count -= AT_ONCE, offset += AT_ONCE * step) {
        Vector x[AT_ONCE];
#pragma GCC unroll 4
        for (int i = 0; i < AT_ONCE; i++)
            x[i] = compute(kind, load(block.source + offset + i * step), block.alpha, block.beta);
#pragma GCC unroll 4
        for (int i = 0; i < AT_ONCE; i++) store(block.target + offset + i * step, x[i]);
    }
    for (; count; count--, offset += step)
        store(block.target + offset,
              compute(kind, load(block.source + offset), block.alpha, block.beta));
}

INLINE void map(UnaryKind kind, Block block) {
    const int64_t vectors = block.width / LANES, rest = block.width % LANES;
    const bool goes_down = block.rows > vectors;
    for (int64_t line = 0; line < (goes_down ? vectors : block.rows); line++)
        map_vectors(kind, block, line * (goes_down ? LANES : block.stride),
                    goes_down ? block.rows : vectors, goes_down ? block.stride : LANES);
    for (int64_t row = 0; rest && row < block.rows; row++) {
        int64_t offset = row * block.stride + vectors * LANES;
        Vector x = load_some(block.source + offset, rest);
        store_some(block.target + offset, compute(kind, x, block.alpha, block.beta), rest);
    }
}

void apply_unary(const Unary *unary, const float *source, float *target, int64_t rows,
                 int64_t width, int64_t stride) {
    Block block = {source, target, rows, width, stride, (float)unary->alpha, (float)unary->beta};
    if (width == stride) { /* one long row wastes no lanes */
        block.width *= rows;
        block.rows = 1;
    }
    /* Each case hands `map` a constant, so that each function gets a loop of its own. */
    switch ((UnaryKind)unary->kind) {
    case UNARY_NONE: map(UNARY_NONE, block); break;
    case UNARY_CLIP: map(UNARY_CLIP, block); break;
    case UNARY_ABS: map(UNARY_ABS, block); break;
    case UNARY_ATAN: map(UNARY_ATAN, block); break;
    case UNARY_CEIL: map(UNARY_CEIL, block); break;
    case UNARY_COS: map(UNARY_COS, block); break;
    case UNARY_ELU: map(UNARY_ELU, block); break;
    case UNARY_ERF: map(UNARY_ERF, block); break;
    case UNARY_EXP: map(UNARY_EXP, block); break;
    case UNARY_EXPM1: map(UNARY_EXPM1, block); break;
    case UNARY_FLOOR: map(UNARY_FLOOR, block); break;
    case UNARY_GELU: map(UNARY_GELU, block); break;
    case UNARY_GELU_TANH: map(UNARY_GELU_TANH, block); break;
    case UNARY_HARD_SIGMOID: map(UNARY_HARD_SIGMOID, block); break;
    case UNARY_HARD_SWISH: map(UNARY_HARD_SWISH, block); break;
    case UNARY_LEAKY_RELU: map(UNARY_LEAKY_RELU, block); break;
    case UNARY_LOG: map(UNARY_LOG, block); break;
    case UNARY_LOG1P: map(UNARY_LOG1P, block); break;
    case UNARY_NEG: map(UNARY_NEG, block); break;
    case UNARY_POW: map(UNARY_POW, block); break;
    case UNARY_RECIPROCAL: map(UNARY_RECIPROCAL, block); break;
    case UNARY_ROUND: map(UNARY_ROUND, block); break;
    case UNARY_SIGMOID: map(UNARY_SIGMOID, block); break;
    case UNARY_SIGN: map(UNARY_SIGN, block); break;
    case UNARY_SIN: map(UNARY_SIN, block); break;
    case UNARY_SOFTPLUS: map(UNARY_SOFTPLUS, block); break;
    case UNARY_SQRT: map(UNARY_SQRT, block); break;
    case UNARY_SQUARE: map(UNARY_SQUARE, block); break;
    case UNARY_SWISH: map(UNARY_SWISH, block); break;
    case UNARY_TANH: map(UNARY_TANH, block); break;
    }
}
