/* What Python and C both read. cffi parses the headers in this folder, so they hold only plain
 * declarations. A step's arguments are 64-bit words, and its strides count elements. */
#pragma once
#include <stdint.h>

/* An address: `offset` bytes past one of the run's bases. Base 0 is null, so constants give their
 * address as the offset, and all zeros means "absent". */
typedef struct {
    int64_t base;
    int64_t offset;
} Ref;

typedef enum {
    STATUS_OK,
    STATUS_CANCELLED,
    STATUS_CORNER_NOT_FINITE,
    STATUS_UNKNOWN_NUMBER, /* fault holds it */
    STATUS_UNKNOWN_STRING, /* fault holds its code */
    STATUS_DIVISION_BY_ZERO,
    STATUS_LENGTH_OUT_OF_RANGE, /* fault holds the length and the most that it may be */
    STATUS_INDEX_OUT_OF_RANGE   /* fault holds the index and the size */
} Status;

typedef enum {
    TYPE_BOOL,
    TYPE_UINT8,
    TYPE_INT8,
    TYPE_UINT16,
    TYPE_INT16,
    TYPE_UINT32,
    TYPE_INT32,
    TYPE_UINT64,
    TYPE_INT64,
    TYPE_FLOAT32,
    TYPE_FLOAT64,
    TYPE_FLOAT16,
    TYPE_BFLOAT16
} ElementType;

typedef enum {
    REDUCE_SUM,
    REDUCE_MEAN,
    REDUCE_SUM_SQUARE,
    REDUCE_SUM_MAGNITUDE,
    REDUCE_MAX,
    REDUCE_MIN,
    REDUCE_PRODUCT
} ReduceKind;

typedef enum {
    UNARY_NONE,
    UNARY_CLIP, /* to alpha..beta */
    UNARY_ABS,
    UNARY_ATAN,
    UNARY_CEIL,
    UNARY_COS,
    UNARY_ELU,
    UNARY_ERF,
    UNARY_EXP,
    UNARY_EXPM1,
    UNARY_FLOOR,
    UNARY_GELU,
    UNARY_GELU_TANH,
    UNARY_HARD_SIGMOID,
    UNARY_HARD_SWISH, /* x * hard_sigmoid(x) */
    UNARY_LEAKY_RELU,
    UNARY_LOG,
    UNARY_LOG1P,
    UNARY_NEG,
    UNARY_POW, /* x to the power alpha */
    UNARY_RECIPROCAL,
    UNARY_ROUND,
    UNARY_SIGMOID,
    UNARY_SIGN,
    UNARY_SIN,
    UNARY_SOFTPLUS,
    UNARY_SQRT,
    UNARY_SQUARE,
    UNARY_SWISH, /* x * sigmoid(alpha * x) */
    UNARY_TANH
} UnaryKind;

typedef struct {
    int64_t kind;
    double alpha;
    double beta;
} Unary;

/* What is done to a result before it is stored:
 *     activation(sum * scale + bias + residual) * late_scale + late_bias + late_residual
 * Scales and biases hold one number for each column. */
typedef struct {
    Ref scale;
    Ref bias;
    Ref residual;
    int64_t residual_stride;
    Unary activation;
    Ref late_scale;
    Ref late_bias;
    Ref late_residual;
    int64_t late_residual_stride;
} Epilogue;

/* How a kernel slides along one axis of a channels-last input. */
typedef struct {
    int64_t size;
    int64_t pitch; /* elements from one position to the next */
    int64_t output;
    int64_t kernel;
    int64_t stride;
    int64_t dilation;
    int64_t before; /* padding */
    int64_t after;
} WindowAxis;

/* Memory of each thread's own: `size` bytes apiece, for as many threads as the run may use. */
typedef struct {
    Ref memory;
    int64_t size;
} Scratch;

/* The state of one call into C. A kernel is `Status kernel(const Args *, Run *)`. */
typedef struct Run Run;
