/* The parts of a Winograd convolution. A patch is two outputs across, or two by two. It has one
 * position for each point, or for each pair of points, and each position is a matrix product.
 *
 * A kernel that is not transformed downwards, or is too wide for one transform, is cut into
 * segments. These lengthen the depth of the products, which runs segment by segment. */
#pragma once
#include "abi/products.h"
#include "kernels/lookahead.h"
#include "kernels/patches.h"
#include "kernels/tile.h"
#include "kernels/winograd_transforms.h"

enum { MAX_PATCHES = 102 };

typedef struct {
    const ConvArgs *conv;
    const Run *run;
    const WindowAxis *y, *x;
    const float *input, *zeros;
    Form form;
    int positions;
    int64_t segments_across, segments;
    int64_t depth;
    /* Floats from one position to the next. Each has inputs as [patch][depth], a chunk of weights
     * as [depth][column], and products as [patch][column]. */
    int64_t inputs_pitch, weights_pitch, products_pitch;
    int64_t patch_pitch; /* between two patches' inputs */
} Winograd;

/* Some patches, and where a thread keeps their transformed inputs and one panel's products. */
typedef struct {
    float *inputs, *products;
    int64_t patches;
    Corner corners[MAX_PATCHES];
} Block;

/* Where the patches end that share a row with patch `first`. */
INLINE int64_t end_of_row(const Block *block, int64_t first) {
    int64_t end = first + 1;
    while (end < block->patches && block->corners[end].x > block->corners[end - 1].x) end++;
    return end;
}

/* One panel of the untransformed, packed weights. */
typedef struct {
    Panels weights;
    int64_t column, width, padded_width;
} WeightPanel;

/* Some rows of a panel, transformed: `depth` times `width` floats for each position. */
typedef struct {
    float *weights;
    int64_t begin, depth, width;
} Chunk;

typedef struct {
    int64_t down, across; /* its first tap */
    Form form;
} Segment;

/* A segment may be one tap short. A tap of weight 0 would widen its window, so it takes the next
 * smaller transform, which has the same points but for the last. That one's operands are zeros. */
INLINE Segment segment_of(const Winograd *plan, int64_t index) {
    const int64_t count = plan->segments_across, taps = taps_of(plan->form.across);
    if (count == 1) return (Segment){index, 0, plan->form};
    const int64_t whole = plan->x->kernel - count * (taps - 1), across = index % count;
    return (Segment){index / count,
                     across * (taps - 1) + min_of(across, whole),
                     {plan->form.down, plan->form.across - (across >= whole)}};
}

void transform_inputs(const Winograd *plan, const Block *block);

void transform_weights(const Winograd *plan, const WeightPanel *panel, const Chunk *chunk);

/* These list memory that is soon needed. */
void foresee_weights(const Winograd *plan, const WeightPanel *panel, int64_t begin, int64_t depth,
                     Lookahead *ahead);
void foresee_inputs(const Winograd *plan, const Block *block, Lookahead *ahead);
void foresee_outputs(const Winograd *plan, const Block *block, Lookahead *ahead);

/* Adds the chunk's terms to the block's products. The first chunk of a panel replaces them. */
void multiply_chunk(const Winograd *plan, const Block *block, const Chunk *chunk, Lookahead *ahead);

/* Turns the block's products into the panel's columns of the output. */
void recover_outputs(const Winograd *plan, const Block *block, const WeightPanel *panel);
