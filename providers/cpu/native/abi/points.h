/* Models that hold each row against fixed points: nearest neighbours, and support vectors. */
#pragma once
#include "abi/common.h"

enum { POINT_PANEL_VECTORS = 2, POINT_BLOCK_ROWS = 16 };

typedef enum { MEASURE_PRODUCT, MEASURE_SQUARES, MEASURE_MAGNITUDES } Measure;

typedef struct {
    Ref panels; /* [panel][feature][point], of POINT_PANEL_VECTORS vectors, filled up with zeros */
    int64_t count;
    int64_t features;
    int64_t measure; /* the sum over the features: of products, or of the differences' */
} Points;

typedef struct {
    Ref input;  /* [row][feature] */
    Ref output; /* [row][point] */
    Points points;
    int64_t rows;
} DistancesArgs;

Status epkit_distances(const DistancesArgs *args, Run *run);

typedef enum { SVM_POLY, SVM_RBF, SVM_SIGMOID } SvmKernel;

/* Each class's vectors have a row of coefficients for each of the other classes, and there is a
 * decision for each pair of classes. With one class, there is a decision for each row. */
typedef struct {
    Ref input;  /* [row][feature] */
    Ref output; /* [row][decision] */
    Points vectors;
    Ref coefficients;
    Ref firsts; /* int64: where each class's vectors start, and where the last one's end */
    Ref rho;
    int64_t rows;
    int64_t classes;
    int64_t decisions;
    int64_t similarity; /* an SvmKernel */
    double gamma;
    double coef0;
    int64_t degree;
    Scratch similarities; /* for a block of rows */
} SvmDecideArgs;

Status epkit_svm_decide(const SvmDecideArgs *args, Run *run);

/* The class that wins most of its pairs and, optionally, each class's probability. */
typedef struct {
    Ref decisions;     /* [row][pair] */
    Ref winners;       /* int64 */
    Ref probabilities; /* [row][class] */
    Ref slopes;        /* with the offsets, each pair's sigmoid */
    Ref offsets;
    int64_t rows;
    int64_t classes;
    Scratch work; /* classes * (classes + 2) doubles */
} SvmVoteArgs;

Status epkit_svm_vote(const SvmVoteArgs *args, Run *run);
