// One projection of a mixture of experts, for the tiles that routing has made.
// The grid has blocks for the most tiles that there can be, and spare ones end
// at once. So no launch depends on the routing.
#pragma once

#include "expert_sums.cuh"
#include "formulas.cuh"
#include "routing.cuh"

// Where a token of a tile has its output, and by what that is multiplied.
struct alignas(8) Choice {
  int row;
  float share;
};

template <class T, class Scale> struct Projection {
  ExpertMatrix<T, Scale> halves[2];
  const int *tiles, *members;
  const T *input;      // a row for each `sharing` choices
  T *output;           // a row for each choice
  const float *shares; // by which the outputs are multiplied, unless null
  Index sharing;

  __device__ ExpertTile tile(int index) const {
    return reinterpret_cast<const ExpertTile *>(tiles)[index];
  }

  // Past the tile's end, the last one repeats.
  __device__ Choice choice(const ExpertTile &tile, int token) const {
    const int row = members[tile.first + min(token, tile.count - 1)];
    return {row, shares ? shares[row] : 1};
  }

  __device__ const T *vector(Choice choice, int width) const {
    return input + Index(choice.row / int(sharing)) * width;
  }
};

// `activate` takes a gate and its linear part, or else one number.
template <ExpertForm F, class T, class Scale, class Activate>
__device__ void store_outputs(const Projection<T, Scale> &a, Choice choice,
                              int couple, RowSums sums,
                              const Pack<T, ROWS_OF_A_LANE> &biases,
                              Activate activate) {
  constexpr int PER_COUPLE = F.gated ? 1 : 2;
  UNROLLED for (int r = 0; r < ROWS_OF_A_LANE; ++r)
    sums.lanes[r] += wide(biases.lanes[r]);
  Pack<T, 2 * PER_COUPLE> outputs;
  UNROLLED for (int i = 0; i < 2 * PER_COUPLE; ++i) {
    if constexpr (F.gated)
      outputs.lanes[i] =
          as<T>(activate(sums.lanes[2 * i], sums.lanes[2 * i + 1]));
    else
      outputs.lanes[i] = as<T>(activate(sums.lanes[i]) * choice.share);
  }
  store_pack(a.output + (Index(choice.row) * F.couples + couple) * PER_COUPLE,
             outputs);
}

// For a few tokens, where reading the weights is all. A block takes one warp's
// rows, and its warps divide the width, so that many loads are in flight.
template <ExpertForm F, class T, class Scale, class Activate>
__device__ void project_few(Projection<T, Scale> a, Activate activate) {
  using Weights = Stage<T, Scale, F>;
  using Sums = WarpSums<T, F.tokens>;
  constexpr int ACROSS = (F.couples - 1) / COUPLES_OF_A_WARP + 1;
  __shared__ RowSums of_warps[F.warps][Sums::RESULTS][WARP];
  let_next_kernel_start();
  wait_for_earlier_kernels();
  // Neighbours take the same rows, so an expert's second tile finds them in L2.
  const unsigned tiles = gridDim.x / ACROSS;
  const ExpertTile tile = a.tile(blockIdx.x % tiles);
  if (tile.count == 0)
    return;
  const int couple = blockIdx.x / tiles * COUPLES_OF_A_WARP + lane() / 4 * 2;
  const LaneRows<T, Scale, F> rows{a.halves, tile.expert, couple};
  const T *const vector = a.vector(a.choice(tile, lane() / 4), F.width);
  struct Operands {
    Weights weights;
    Words planes[Weights::PLANES];
  };
  const auto load = [&](int start) {
    Operands result{rows.stage(start)};
    UNROLLED for (int plane = 0; plane < Weights::PLANES; ++plane)
      if (const int column = start + Weights::column(plane, lane() % 4);
          Weights::is_inside(column))
        result.planes[plane] = load_words(vector + column);
    return result;
  };

  // A stage is asked for a round ahead, or the compiler would put off each load
  // until it is needed.
  constexpr int ROUND = F.warps * Weights::DEPTH;
  int start = warp() * Weights::DEPTH; // there are no more warps than stages
  Operands next = load(start);
  const auto biases = rows.biases();
  Choice choices[Sums::RESULTS];
  UNROLLED for (int i = 0; i < Sums::RESULTS; ++i)
    choices[i] = a.choice(tile, Sums::token(i));
  Sums sums;
  _Pragma("unroll 1") do {
    const Operands now = next;
    start += ROUND;
    if (start < F.width)
      next = load(start);
    UNROLLED for (int plane = 0; plane < Weights::PLANES; ++plane)
      sums.add(now.weights.pieces[plane / Weights::PER_PIECE],
               plane % Weights::PER_PIECE, tile.count,
               [&](int) { return now.planes[plane]; });
  } while (start < F.width);

  UNROLLED for (int i = 0; i < Sums::RESULTS; ++i)
    of_warps[warp()][i][lane()] = sums.result(i);
  __syncthreads();
  UNROLLED for (int i = 0; i < Sums::RESULTS; ++i) {
    if (warp() != i % F.warps || Sums::token(i) >= tile.count ||
        couple >= F.couples)
      continue;
    RowSums total{};
    UNROLLED for (int w = 0; w < F.warps; ++w)
      UNROLLED for (int r = 0; r < ROWS_OF_A_LANE; ++r)
        total.lanes[r] += of_warps[w][i][lane()].lanes[r];
    store_outputs<F>(a, choices[i], couple, total, biases, activate);
  }
}

// A stage's columns of a tile's vectors, in shared memory. A warp reads adjacent
// Words of a plane, and the padding spreads a vector's Words over all the banks.
template <class T, class Weights, ExpertForm F> struct StagedVectors {
  static constexpr int ACROSS = 4 * Weights::PLANES, THREADS = F.warps * WARP;

  Words planes[Weights::PLANES][4 * F.tokens + 8 / Weights::PLANES];

  // Zeros past the width, and for the tokens from `count` on.
  __device__ void start_filling(const T *const *vectors, int count, int start) {
    constexpr int AT_ONCE = THREADS / ACROSS;
    const int first = threadIdx.x / ACROSS, at = threadIdx.x % ACROSS;
    const int piece = at / Weights::PER_PIECE, column = start + at * PER_WORDS<T>;
    const int plane = piece / 4 * Weights::PER_PIECE + at % Weights::PER_PIECE;
    const bool is_inside = Weights::is_inside(column);
    const T *sources[F.tokens / AT_ONCE];
    UNROLLED for (int i = 0; i < F.tokens / AT_ONCE; ++i)
      sources[i] = vectors[first + i * AT_ONCE] + (is_inside ? column : 0);
    Words *const target = &planes[plane][4 * first + piece % 4];
    UNROLLED for (int i = 0; i < F.tokens / AT_ONCE; ++i)
      start_copy(target + 4 * i * AT_ONCE, sources[i],
                 is_inside && first + i * AT_ONCE < count);
  }
};

// For many tokens. Each warp has rows of its own, and all share the vectors.
// The next stage is on its way while one is multiplied.
template <ExpertForm F, class T, class Scale, class Activate>
__device__ void project_many(Projection<T, Scale> a, Activate activate) {
  using Weights = Stage<T, Scale, F>;
  using Sums = WarpSums<T, F.tokens>;
  constexpr int COUPLES = F.warps * COUPLES_OF_A_WARP;
  constexpr int ACROSS = (F.couples - 1) / COUPLES + 1, BAND = 8;
  __shared__ StagedVectors<T, Weights, F> staged[2];
  __shared__ Choice choices[F.tokens];
  __shared__ const T *vectors[F.tokens];
  let_next_kernel_start();
  wait_for_earlier_kernels();
  // Blocks that run together take a band of tiles, so L2 serves both operands.
  const int band = blockIdx.x / (BAND * ACROSS) * BAND;
  const int height = min(BAND, int(gridDim.x / ACROSS) - band);
  const int in_band = blockIdx.x % (BAND * ACROSS);
  const ExpertTile tile = a.tile(band + in_band % height);
  if (tile.count == 0)
    return;
  const int couple = in_band / height * COUPLES +
                     warp() * COUPLES_OF_A_WARP + lane() / 4 * 2;
  const LaneRows<T, Scale, F> rows{a.halves, tile.expert, couple};
  Weights next = rows.stage(0);
  if (const int token = threadIdx.x; token < F.tokens) {
    choices[token] = a.choice(tile, token);
    vectors[token] = a.vector(choices[token], F.width);
  }
  __syncthreads();
  staged[0].start_filling(vectors, tile.count, 0);

  Sums sums;
  _Pragma("unroll 1") for (int start = 0, side = 0; start < F.width;
                           start += Weights::DEPTH, side ^= 1) {
    const Weights weights = next;
    finish_copies();
    __syncthreads(); // this side is filled, and the other has been read
    if (const int after = start + Weights::DEPTH; after < F.width) {
      staged[side ^ 1].start_filling(vectors, tile.count, after);
      next = rows.stage(after);
    }
    UNROLLED for (int plane = 0; plane < Weights::PLANES; ++plane)
      sums.add(weights.pieces[plane / Weights::PER_PIECE],
               plane % Weights::PER_PIECE, tile.count, [&](int token) {
                 return staged[side].planes[plane][4 * token + lane() % 4];
               });
  }

  const auto biases = rows.biases();
  UNROLLED for (int i = 0; i < Sums::RESULTS; ++i) {
    const RowSums result = sums.result(i);
    if (Sums::token(i) < tile.count && couple < F.couples)
      store_outputs<F>(a, choices[Sums::token(i)], couple, result, biases,
                       activate);
  }
}
