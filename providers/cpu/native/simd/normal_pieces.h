/* The normal distribution in pieces, for vectors so wide that two of them hold a table. */
#pragma once
#include "simd/vector.h"

enum { NORMAL_PIECES = 32, PIECE_TERMS = 5 };

/* Piece i is the chance that a standard normal variable exceeds i / 4 + r, as a polynomial in r,
 * for |r| up to 1/8. Each is within 4e-8, and the last is 0. */
static const float NORMAL_TAIL_PIECES[PIECE_TERMS][NORMAL_PIECES] = {
    {5.0e-01f,       4.0129367e-01f, 3.0853754e-01f, 2.2662735e-01f,
     1.5865526e-01f, 1.0564978e-01f, 6.68072e-02f,   4.005916e-02f,
     2.2750134e-02f, 1.2224473e-02f, 6.209665e-03f,  2.9797624e-03f,
     1.3498972e-03f, 5.7702436e-04f, 2.326286e-04f,  8.8416986e-05f,
     3.1671076e-05f, 1.0688443e-05f, 3.3976346e-06f, 1.017067e-06f,
     2.8664525e-07f, 7.604732e-08f,  1.8988803e-08f, 4.4619384e-09f,
     9.865206e-10f,  2.052085e-10f,  4.015559e-11f,  7.391241e-12f,
     1.2795944e-12f, 2.0834217e-13f, 3.1900772e-14f, 0.0f},
    {-3.9894202e-01f, -3.8666746e-01f, -3.5206497e-01f, -3.0113745e-01f,
     -2.4197103e-01f, -1.8264954e-01f, -1.2951803e-01f, -8.627764e-02f,
     -5.3991135e-02f, -3.1739686e-02f, -1.7528253e-02f, -9.093481e-03f,
     -4.431768e-03f,  -2.0289856e-03f, -8.726413e-04f,  -3.525714e-04f,
     -1.3381743e-04f, -4.771251e-05f,  -1.5981057e-05f, -5.0284275e-06f,
     -1.486319e-06f,  -4.1270968e-07f, -1.0765394e-07f, -2.6379558e-08f,
     -6.0723555e-09f, -1.313103e-09f,  -2.6674243e-10f, -5.0902244e-11f,
     -9.125007e-12f,  -1.5366707e-12f, -2.4309705e-13f, 0.0f},
    {-1.5419675e-05f, 4.8334245e-02f, 8.801655e-02f,  1.12926096e-01f,
     1.2098434e-01f,  1.1415434e-01f, 9.713691e-02f,  7.5491704e-02f,
     5.3990506e-02f,  3.57071e-02f,   2.1910675e-02f, 1.2504079e-02f,
     6.6481973e-03f,  3.2975443e-03f, 1.5274318e-03f, 6.61263e-04f,
     2.6774153e-04f,  1.0144299e-04f, 3.598227e-05f,  1.1953065e-05f,
     3.7199159e-06f,  1.0848478e-06f, 2.9654373e-07f, 7.599445e-08f,
     1.826106e-08f,   4.115186e-09f,  8.698271e-10f,  1.7246869e-10f,
     3.2082607e-11f,  5.5995664e-12f, 9.170722e-13f,  0.0f},
    {6.683316e-02f,   6.0251895e-02f,  4.3918867e-02f,  2.1960692e-02f,
     7.828383e-05f,   -1.7007144e-02f, -2.6868982e-02f, -2.9574238e-02f,
     -2.6951862e-02f, -2.1481372e-02f, -1.5350042e-02f, -9.967653e-03f,
     -5.9303967e-03f, -3.250384e-03f,  -1.6473489e-03f, -7.7415863e-04f,
     -3.3803846e-04f, -1.3736905e-04f, -5.201731e-05f,  -1.837325e-05f,
     -6.0585085e-06f, -1.8663277e-06f, -5.374093e-07f,  -1.4472104e-07f,
     -3.6462872e-08f, -8.598466e-09f,  -1.898364e-09f,  -3.9250622e-10f,
     -7.602004e-11f,  -1.379487e-11f,  -2.3458392e-12f, 0.0f},
    {-3.1197313e-03f, -1.185002e-02f,  -2.0139216e-02f, -2.2865448e-02f,
     -2.0069042e-02f, -1.3580738e-02f, -5.9978967e-03f, 4.3482467e-04f,
     4.5091826e-03f,  6.1232327e-03f,  5.9073423e-03f,  4.724487e-03f,
     3.2981427e-03f,  2.058715e-03f,   1.1645452e-03f,  6.019582e-04f,
     2.8592322e-04f,  1.2529134e-04f,  5.0798102e-05f,  1.9098296e-05f,
     6.6698885e-06f,  2.1668284e-06f,  6.555493e-07f,   1.8487096e-07f,
     4.8635815e-08f,  1.1944209e-08f,  2.7398075e-09f,  5.8729743e-10f,
     1.1769491e-10f,  2.20588e-11f,    3.867893e-12f,   0.0f}};

/* Each lane takes the entry that its low bits name, of a table two vectors long. */
INLINE Vector looked_up(const float *table, Ints index) {
#if defined(USE_AVX512)
    return _mm512_permutex2var_ps(load(table), (__m512i)index, load(table + LANES));
#else
    Vector result;
    for (int lane = 0; lane < LANES; lane++) result[lane] = table[index[lane] & (2 * LANES - 1)];
    return result;
#endif
}

/* The chance that a standard normal variable is below `x`. */
INLINE Vector normal_below(Vector x) {
    /* Adding this rounds to quarters, and leaves their number in the low bits. */
    const float shift = 0x1.8p21f;
    const Vector a = at_most(magnitude(x), splat((NORMAL_PIECES - 1) / 4.0f));
    const Vector shifted = a + shift, r = a - (shifted - shift);
    Vector tail = looked_up(NORMAL_TAIL_PIECES[PIECE_TERMS - 1], (Ints)shifted);
#pragma GCC unroll 8
    for (int i = PIECE_TERMS - 2; i >= 0; i--)
        tail = multiply_add(tail, r, looked_up(NORMAL_TAIL_PIECES[i], (Ints)shifted));
    return choose(x < 0.0f, tail, 1.0f - tail);
}
