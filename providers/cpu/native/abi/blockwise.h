/* Matrices of 2, 4 or 8 bits an element, with a scale and a zero point for each block of a column.
 *
 * They are packed in panels two vectors wide. A panel is a record for each block: the scales, the
 * zero points if there are any, and then the levels, a 32-bit word of each column at a time. */
#pragma once
#include "abi/common.h"

/* How a record holds a number for each column. */
typedef enum {
    NUMBERS_ABSENT,
    NUMBERS_FLOAT32,
    NUMBERS_BFLOAT16, /* each word has a column of either vector, the first in its low half */
    NUMBERS_FLOAT16   /* in the columns' order, and all finite */
} NumberForm;

typedef struct {
    Ref packed;
    int64_t columns;
    int64_t blocks;
    int64_t block; /* elements, which fill whole words */
    int64_t bits;
    int64_t scale_form;
    int64_t zero_form; /* without them, the middle level stands for 0 */
} BlockMatrix;

typedef struct {
    BlockMatrix matrix;
    Ref levels; /* [columns][blocks][block], the lowest bits of each byte first */
    Ref scales; /* [columns][blocks] words with a number in their low bits, as are the zeros */
    Ref zeros;
} PackBlocksArgs;

Status epkit_pack_blocks(const PackBlocksArgs *args, Run *run);

typedef struct {
    BlockMatrix matrix;
    Ref left;
    Ref output;
    int64_t rows;
    int64_t depth; /* the last block may reach past it */
    int64_t left_stride;
    Epilogue epilogue;
    int64_t span;    /* in integers: how many elements of a row share a scale, at most 32 */
    Ref quantized;   /* in integers: 44 bytes for each span of 3 rows more than there are */
    Scratch scratch; /* in floats: 256 rows of a float panel */
} BlockMatMulArgs;

/* In float32. */
Status epkit_block_matmul(const BlockMatMulArgs *args, Run *run);

/* With the rows rounded to 8 bits. For 4 and 8 bits only. */
Status epkit_block_matmul_integers(const BlockMatMulArgs *args, Run *run);

/* Two such products of the same rows, multiplied element by element, as in a gated linear unit.
 * The matrices have the same sizes and bits. */
typedef struct {
    BlockMatMulArgs gate;
    BlockMatrix matrix;
    Epilogue epilogue; /* with no activation */
} GatedBlockMatMulArgs;

Status epkit_gated_block_matmul(const GatedBlockMatMulArgs *args, Run *run);

/* The first `depth` elements of the chosen columns. An index that is out of range gives zeros. */
typedef struct {
    BlockMatrix matrix;
    Ref indices;
    Ref output;
    int64_t index_type;
    int64_t count;
    int64_t depth;
} BlockGatherArgs;

Status epkit_block_gather(const BlockGatherArgs *args, Run *run);
