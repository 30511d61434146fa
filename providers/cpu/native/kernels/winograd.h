/* The parts of a Winograd convolution. A patch is four outputs across, or four by four. It has one
 * position for each point, or for each pair of points, and each position is a matrix product.
 *
 * A kernel that is not transformed downwards, or is too wide for one transform, is cut into
 * segments. These lengthen the depth of the products, which runs segment by segment. */
#pragma once
#include "abi/products.h"
#include "kernels/patches.h"
#include "kernels/tile.h"
#include "kernels/winograd_transforms.h"

enum { SQUARE_POINTS = 6, FEW_PATCHES = 4 };

typedef struct {
    const ConvArgs *conv;
    const WindowAxis *y, *x;
    const float *input, *zeros;
    bool is_square;
    /* For FEW_PATCHES square patches and whole vectors of depth. The transformed inputs are then
     * [vector of depth][position][patch][lane], and otherwise [position][patch][depth]. */
    bool has_few_patches;
    int points, taps; /* across one segment */
    int64_t segments_across, segments;
    int64_t depth;
    /* Floats from one position to the next. */
    int64_t inputs_pitch, weights_pitch, products_pitch;
} Winograd;

/* One panel of the untransformed, packed weights. */
typedef struct {
    const float *weights;
    int64_t column, width, padded_width;
} WeightPanel;

/* Writes `depth` floats for each position. */
void transform_patch(const Winograd *plan, Corner corner, float *target);

/* Writes the panel's rows from `begin` up to `end`, for each position in one row of the patch. */
void transform_weights(const Winograd *plan, const WeightPanel *panel, int row, int64_t begin,
                       int64_t end, float *target);

/* All the products of a plan that `has_few_patches`. */
void multiply_few_patches(const Winograd *plan, const WeightPanel *panel, const float *inputs,
                          float *products);

/* Turns a patch's products into outputs. `finish` has its corner at the first pixel of all. */
void recover_patch(const Winograd *plan, const WeightPanel *panel, Corner corner,
                   const float *products, const Finish *finish, float *output);
