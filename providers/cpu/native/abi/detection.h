/* What object detectors do with their boxes. */
#pragma once
#include "abi/common.h"

/* For each class of each image, chooses boxes from the best score down, and passes over any that
 * overlaps a chosen one too much. A NaN is the worst score, and the first box wins ties. */
typedef struct {
    Ref corners;     /* [image][box][4] */
    Ref scores;      /* [image][class][box] */
    Ref most;        /* one int64 */
    Ref tolerated;   /* one float: intersection over union. Absent, it is 0. */
    Ref least_score; /* one float, optional, which a score must exceed */
    Ref chosen;      /* [image][class][box] of int64, filled from the start */
    Ref counts;      /* [image][class] of int64 */
    Scratch scratch; /* seven floats for each box */
    int64_t images;
    int64_t classes;
    int64_t boxes;      /* below 2^32 */
    int64_t is_centred; /* a box is a centre and a size, and not two corners */
} SuppressArgs;

Status epkit_suppress(const SuppressArgs *args, Run *run);

/* Averages of bilinear samples over a grid of bins in each region. */
typedef struct {
    Ref input;   /* [image][y][x][channel], of at least one pixel */
    Ref corners; /* [region][left, top, right, bottom] */
    Ref owners;  /* the image of each region, as int64 */
    Ref output;  /* [region][y][x][channel] */
    int64_t images;
    int64_t channels;
    int64_t regions;
    int64_t sizes[2];
    int64_t bins[2];
    int64_t samples;    /* along each side of a bin; 0 takes one for each pixel */
    int64_t is_shifted; /* by half a pixel. If not, no region is smaller than a pixel. */
    double scale;
} AlignRegionsArgs;

Status epkit_align_regions(const AlignRegionsArgs *args, Run *run);
