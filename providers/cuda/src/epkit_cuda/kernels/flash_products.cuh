// The two products of flash attention, for one warp and one tile of keys.
// Results lie as those of `multiply_add` do, whatever computes them, and a lane
// is (g, t) = (lane / 4, lane % 4).
#pragma once

#include "threads.cuh"

struct FlashForm {
  int depth, width; // the sizes of a head of keys, and of values
  int tiles;        // a warp has so many times 16 queries
  int keys;         // in a tile
  int stages;       // with 2, the next tile is copied during the work on this
  bool tf32;
  bool banded, windowed; // a query's keys may stop early, and may start late
  bool capped, kept, biased;
  bool folded; // the scale is applied with the exponential, saving an operation
  bool surveyed; // the mask tells where the keys that count end
};

template <class T, FlashForm F> struct FlashProducts {
  static constexpr int TILES = F.tiles, KEYS = F.keys, UNIT = PER_WORDS<T>;
  // Heads are padded with zeros. A step is what one `multiply_add` sums.
  static constexpr int DEPTH = (F.depth + 15) / 16 * 16;
  static constexpr int WIDTH = (F.width + 15) / 16 * 16;
  static constexpr int STEP = 2 * UNIT, STEPS = DEPTH / STEP;
  static constexpr bool IS_FLOAT = IS_SAME<T, float>;
  static constexpr bool IS_PLAIN = IS_FLOAT && !F.tf32;

  // The spare columns keep loads free of bank conflicts.
  struct alignas(16) Tile {
    T keys[KEYS][DEPTH + UNIT], values[KEYS][WIDTH + UNIT];
  };
  using Scores = float[TILES][KEYS / 8][4];

  unsigned queries[TILES][STEPS][4];
  float sums[TILES][WIDTH / 8][4] = {};

  // Where a lane's two sums of each `d` lie in their row.
  __device__ static int column(int d) {
    const int t = lane() % 4;
    return IS_PLAIN ? d / 2 * 16 + 4 * t + d % 2 * 2 : 8 * d + 2 * t;
  }

  // The query of row g, or if `lower` of row g + 8.
  __device__ __forceinline__ void load_query(int m, int lower, const T *row) {
    const unsigned *words = reinterpret_cast<const unsigned *>(row);
    UNROLLED for (int i = 0; i < 2 * STEPS; ++i)
      queries[m][i / 2][i % 2 * 2 + lower] =
          i * UNIT < F.depth ? operand(words[4 * i + lane() % 4]) : 0;
  }

  __device__ __forceinline__ void score(Scores &scores, const Tile &tile) {
    if constexpr (IS_PLAIN)
      score_plainly(scores, tile);
    else
      score_on_tensor_cores(scores, tile);
  }

  __device__ __forceinline__ void mix(const Scores &weights, const Tile &tile) {
    if constexpr (IS_PLAIN)
      mix_plainly(weights, tile);
    else if constexpr (IS_FLOAT)
      mix_tf32(weights, tile);
    else
      mix_pairs(weights, tile);
  }

private:
  __device__ static unsigned operand(unsigned word) {
    if constexpr (F.tf32)
      return to_tf32(__uint_as_float(word));
    else
      return word;
  }

  // What lane t of this lane's four has.
  __device__ static float of_lane(float x, int t) {
    return __shfl_sync(ALL_LANES, x, (lane() & ~3) + t);
  }

  // Counted in 32-bit words, TF32's operands lie just as those of 16 bits do.
  __device__ __forceinline__ void score_on_tensor_cores(Scores &scores,
                                                        const Tile &tile) {
    const int row = lane() / 16 * 8 + lane() % 8, left = lane() / 8 % 2 * UNIT;
    UNROLLED for (int d = 0; d < STEPS; ++d)
      UNROLLED for (int n = 0; n < KEYS / 16; ++n) {
        unsigned k[4];
        load_matrices(k, &tile.keys[16 * n + row][STEP * d + left]);
        UNROLLED for (int m = 0; m < TILES; ++m)
          UNROLLED for (int i = 0; i < 2; ++i) {
            const unsigned b0 = operand(k[2 * i]), b1 = operand(k[2 * i + 1]);
            if constexpr (IS_FLOAT)
              multiply_add_tf32(scores[m][2 * n + i], queries[m][d], b0, b1);
            else
              multiply_add<T>(scores[m][2 * n + i], queries[m][d], b0, b1);
          }
      }
  }

  // Two adjacent results of one product have just the layout of the next one's
  // left operand.
  __device__ __forceinline__ void mix_pairs(const Scores &weights,
                                            const Tile &tile) {
    const int row = lane() % 16, left = lane() / 16 * 8;
    UNROLLED for (int n = 0; n < KEYS / 16; ++n) {
      Pair p[TILES][4];
      UNROLLED for (int m = 0; m < TILES; ++m)
        UNROLLED for (int i = 0; i < 4; ++i) {
          const float(&four)[4] = weights[m][2 * n + i / 2];
          p[m][i] = to_pair<T>(four[i % 2 * 2], four[i % 2 * 2 + 1]);
        }
      UNROLLED for (int d = 0; d < WIDTH / 16; ++d) {
        Pair v[4];
        load_matrices_transposed(v, &tile.values[16 * n + row][16 * d + left]);
        UNROLLED for (int m = 0; m < TILES; ++m) {
          multiply_add<T>(sums[m][2 * d], p[m], v[0], v[1]);
          multiply_add<T>(sums[m][2 * d + 1], p[m], v[2], v[3]);
        }
      }
    }
  }

  // The terms t and t + 4 of a sum are the keys 2t and 2t + 1, whose weights
  // lane t has.
  __device__ __forceinline__ void mix_tf32(const Scores &weights,
                                           const Tile &tile) {
    const int g = lane() / 4, t = lane() % 4;
    UNROLLED for (int n = 0; n < KEYS / 8; ++n) {
      unsigned p[TILES][4];
      UNROLLED for (int m = 0; m < TILES; ++m)
        UNROLLED for (int i = 0; i < 4; ++i)
          p[m][i] = to_tf32(weights[m][n][i % 2 * 2 + i / 2]);
      UNROLLED for (int d = 0; d < WIDTH / 8; ++d) {
        const unsigned b0 = to_tf32(tile.values[8 * n + 2 * t][8 * d + g]);
        const unsigned b1 = to_tf32(tile.values[8 * n + 2 * t + 1][8 * d + g]);
        UNROLLED for (int m = 0; m < TILES; ++m)
          multiply_add_tf32(sums[m][d], p[m], b0, b1);
      }
    }
  }

  // Four elements of each of a lane's queries meet four of each of its keys.
  __device__ __forceinline__ void score_plainly(Scores &scores,
                                                const Tile &tile) {
    UNROLLED for (int d = 0; d < F.depth / 4; ++d) {
      float q[2 * TILES][4];
      UNROLLED for (int r = 0; r < 2 * TILES; ++r)
        UNROLLED for (int e = 0; e < 4; ++e)
          q[r][e] = of_lane(
              __uint_as_float(queries[r / 2][d / 2][d % 2 * 2 + r % 2]), e);
      UNROLLED for (int i = 0; i < KEYS / 4; ++i) {
        const int row = i / 2 * 8 + lane() % 4 * 2 + i % 2;
        const Pack<T, 4> k = load_pack<4>(&tile.keys[row][4 * d]);
        UNROLLED for (int r = 0; r < 2 * TILES; ++r)
          UNROLLED for (int e = 0; e < 4; ++e)
            scores[r / 2][i / 2][r % 2 * 2 + i % 2] += q[r][e] * k.lanes[e];
      }
    }
  }

  __device__ __forceinline__ void mix_plainly(const Scores &weights,
                                              const Tile &tile) {
    UNROLLED for (int key = 0; key < KEYS; ++key) {
      float p[2 * TILES];
      UNROLLED for (int r = 0; r < 2 * TILES; ++r)
        p[r] = of_lane(weights[r / 2][key / 8][r % 2 * 2 + key % 2], key / 2 % 4);
      UNROLLED for (int d = 0; d < WIDTH / 8; d += 2) {
        const Pack<T, 4> v = load_pack<4>(&tile.values[key][column(d)]);
        UNROLLED for (int r = 0; r < 2 * TILES; ++r)
          UNROLLED for (int e = 0; e < 4; ++e)
            sums[r / 2][d + e / 2][r % 2 * 2 + e % 2] += p[r] * v.lanes[e];
      }
    }
  }
};
