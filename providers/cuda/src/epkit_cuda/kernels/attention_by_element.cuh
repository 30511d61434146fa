// Attention for heads of any size and layout, one element at a time.
#pragma once

#include "attention.cuh"

__device__ inline float weight_of(float score, float peak) {
  return expf(score - finite_peak(peak));
}

// A warp's weighted sum of values so far. Each lane holds every 32nd element.
template <int Width> struct Running {
  static constexpr int PER_LANE = (Width + WARP - 1) / WARP;
  float peak = -infinity(), weight = 0, sums[PER_LANE] = {};

  // Takes a score from each lane, and returns that lane's weight.
  __device__ float admit(float score) {
    const float new_peak = fmaxf(peak, across_warp<Maximum>(score));
    const float fading = weight_of(peak, new_peak),
                own = weight_of(score, new_peak);
    peak = new_peak;
    weight = weight * fading + across_warp<Sum>(own);
#pragma unroll
    for (int i = 0; i < PER_LANE; ++i)
      sums[i] *= fading;
    return own;
  }

  template <class Read> __device__ void add(float key_weight, Read value) {
#pragma unroll
    for (int i = 0; i < PER_LANE; ++i)
      if (i * WARP + lane() < Width)
        sums[i] += key_weight * value(i * WARP + lane());
  }

  template <class Write> __device__ void each_sum(Write write) const {
#pragma unroll
    for (int i = 0; i < PER_LANE; ++i)
      if (i * WARP + lane() < Width)
        write(i * WARP + lane(), sums[i]);
  }
};

constexpr int ATTENTION_WARPS = 4;

// Copies 32 keys or values, from `first` on, to shared memory. Those from
// `stop` on are zeros.
template <int Width, class T, int Pitch>
__device__ void load_tile(float (&tile)[WARP][Pitch],
                          const Heads<const T> &source, Index batch, Index head,
                          Index first, Index stop) {
  __syncthreads();
  for (int i = threadIdx.x; i < WARP * Width; i += ATTENTION_WARPS * WARP) {
    const int row = i / Width, element = i % Width;
    tile[row][element] =
        first + row < stop ? wide(source.at(batch, head, first + row, element))
                           : 0;
  }
  __syncthreads();
}

// Each warp of a block has `Rows` queries, and all share each tile of keys.
template <class T, int Depth, int Width, int Rows>
__device__ void attend_by_element(Attention<T> a) {
  constexpr int BLOCK_ROWS = ATTENTION_WARPS * Rows;
  // An odd pitch puts the lanes' rows in different banks.
  __shared__ float tile[WARP][(Depth > Width ? Depth : Width) | 1];
  __shared__ float queries[ATTENTION_WARPS][Rows][Depth];
  const Index tiles = (a.queries + BLOCK_ROWS - 1) / BLOCK_ROWS;
  for (Index item : block_items(a.batches * a.heads * tiles)) {
    const int batch = item / tiles / a.heads, head = item / tiles % a.heads;
    const Index top = item % tiles * BLOCK_ROWS, own = top + warp() * Rows;
    // Rows past the last query repeat it, and are not stored.
    const auto query = [&](Index row) {
      const int position = smaller(row, a.queries - 1);
      return Query{batch, head, position, a.span(a.end_of(batch), position)};
    };
    for (int i = lane(); i < Rows * Depth; i += WARP) {
      const Index position = smaller(own + i / Depth, a.queries - 1);
      queries[warp()][i / Depth][i % Depth] =
          wide(a.query.at(batch, head, position, i % Depth));
    }

    Running<Width> running[Rows];
    const Index stop = query(top + BLOCK_ROWS - 1).span.stop;
    for (Index first = query(top).span.first; first < stop; first += WARP) {
      load_tile<Depth>(tile, a.key, batch, head / a.group, first, stop);
      float products[Rows] = {}, weights[Rows];
#pragma unroll 8
      for (int element = 0; element < Depth; ++element)
#pragma unroll
        for (int r = 0; r < Rows; ++r)
          products[r] += queries[warp()][r][element] * tile[lane()][element];
#pragma unroll
      for (int r = 0; r < Rows; ++r)
        weights[r] = running[r].admit(
            a.score(query(own + r), first + lane(), products[r]));

      load_tile<Width>(tile, a.value, batch, head / a.group, first, stop);
      const int count = smaller(stop - first, Index(WARP));
#pragma unroll 4
      for (int k = 0; k < count; ++k)
#pragma unroll
        for (int r = 0; r < Rows; ++r)
          running[r].add(__shfl_sync(ALL_LANES, weights[r], k),
                         [&](int e) { return tile[k][e]; });
    }
#pragma unroll
    for (int r = 0; r < Rows; ++r)
      if (own + r < a.queries) {
        const Share share = a.share(head, running[r].peak, running[r].weight);
        running[r].each_sum([&](int e, float sum) {
          a.output.at(batch, head, own + r, e) = as<T>(share.of(sum));
        });
      }
  }
}
