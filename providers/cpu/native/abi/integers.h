/* Kernels on 8-bit codes, each of which stands for (code - zero point) * scale. */
#pragma once
#include "abi/common.h"

/* Codes to operands: widened, or moved by 128 to the other signedness. */
typedef struct {
    Ref input;
    Ref output;
    int64_t type;
    int64_t count;
} RecodeArgs;

Status epkit_recode(const RecodeArgs *args, Run *run);

/* Each group becomes panels of signed bytes, unsigned ones moved down by 128, and then an int32 sum
 * for each column. Columns are padded to whole vectors and taps to `lane_terms`, with zeros. If the
 * build marks hazards, each vector has a byte more for each step, the steps padded to `lanes`. */
typedef struct {
    Ref source;
    Ref packed;
    int64_t type;
    int64_t groups;
    int64_t taps;
    int64_t depth; /* of one tap */
    int64_t columns;
    int64_t group_stride;
    int64_t tap_stride;
    int64_t depth_stride;
    int64_t column_stride;
} PackIntegersArgs;

Status epkit_pack_integers(const PackIntegersArgs *args, Run *run);

/* A code is the number held to `low` and `high`, rounded to even, plus the zero point. */
typedef struct {
    double low;
    double high;
    int64_t zero_point;
} Rounding;

/* Codes plus other codes: (own - its zero point) * own_scale + other * other_scale + shift. */
typedef struct {
    Ref other; /* laid out as the output is */
    int64_t other_type;
    double own_scale;
    double other_scale;
    double shift;
    Rounding rounding;
} CodeAddition;

/* A convolution, channels last. A matrix product is one with a single tap.
 *
 * An int32 output gets the exact sums. Otherwise they are multiplied by both scales. A float output
 * then takes `epilogue`. An 8-bit output takes `bias`, `rounding`, `addition` and `table`. */
typedef struct {
    Ref input;      /* operands; or codes, if it is depthwise */
    Ref zero_point; /* one code */
    Ref padding;    /* room for one tap of the input, if it is padded or depthwise */
    Ref weights;    /* packed; if depthwise, as int32, [vector][tap][lane], and then the sums */
    Ref output;
    Ref input_scale; /* one float, or absent */
    /* One number for each column, or absent. */
    Ref weight_zeros;
    Ref sum_bias;
    Ref scale;
    Ref bias;
    int64_t code_type;
    int64_t output_type;
    int64_t is_depthwise;
    int64_t images;
    int64_t image_pitch;
    int64_t groups;
    int64_t group_pitch;
    int64_t is_batch; /* whether groups follow each other in the output, or lie side by side */
    int64_t depth;    /* input elements in one tap of one group; never 0 */
    int64_t columns;  /* in one group */
    int64_t output_stride;
    WindowAxis window[3];
    Epilogue epilogue;
    Rounding rounding;
    CodeAddition addition;
    Ref table;
} IntegerProductArgs;

Status epkit_integer_product(const IntegerProductArgs *args, Run *run);

/* The same results from fewer products, for a 3 by 3 kernel with no stride, dilation, groups or
 * `weight_zeros`. It gains most with no dot product of bytes, and always needs `padding`. */
typedef struct {
    IntegerProductArgs product;
    Scratch scratch;
} IntegerWinogradArgs;

/* A patch is 4 by 4 outputs. The direct sum is taken after all if it costs no more. */
enum {
    INTEGER_BLOCK_PATCHES = 30, /* at most; each block transforms the weights anew */
    /* In pixels of the direct sum. */
    INTEGER_PATCH_COST = 8,
    INTEGER_BLOCK_COST = 26,
    /* Words of scratch: for a block, for each of its patches, and for each channel of each. */
    INTEGER_BLOCK_WORDS = 90000,
    INTEGER_PATCH_WORDS = 2048,
    INTEGER_CHANNEL_WORDS = 18,
};

Status epkit_integer_winograd(const IntegerWinogradArgs *args, Run *run);

/* Replaces each byte by its entry in a table of 256. */
typedef struct {
    Ref input;
    Ref table;
    Ref output;
    int64_t count;
} LookupArgs;

Status epkit_lookup(const LookupArgs *args, Run *run);

typedef struct {
    Ref codes;
    int64_t type;
    int64_t strides[3];
    int64_t zero_point;
    double scale;
} CodeOperand;

/* The codes of (a + b) / divisor + shift, or of a * b * factor / divisor + shift. They are dense.
 * The last stride of `a` is 1, and that of `b` is 1 or 0. */
typedef struct {
    CodeOperand a;
    CodeOperand b;
    Ref output;
    int64_t shape[3];
    int64_t multiplies;
    double factor;
    double divisor;
    double shift;
    Rounding rounding;
} CombineCodesArgs;

Status epkit_combine_codes(const CombineCodesArgs *args, Run *run);

/* Floats to uint8 codes, with the scale and the zero point that fit their range. */
typedef struct {
    Ref input;
    Ref output;
    Ref scale;
    Ref zero_point;
    int64_t count;
} DynamicQuantizeArgs;

Status epkit_dynamic_quantize(const DynamicQuantizeArgs *args, Run *run);

/* Channels last. The largest of each window is a code, and its average is a float. */
typedef struct {
    Ref input;
    Ref output;
    int64_t type;
    int64_t kind; /* a PoolKind */
    int64_t images;
    int64_t image_pitch;
    int64_t channels;
    int64_t zero_point;
    double scale;
    WindowAxis window[3];
} PoolCodesArgs;

Status epkit_pool_codes(const PoolCodesArgs *args, Run *run);
