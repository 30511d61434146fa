// Attention that never stores its scores: softmax is kept up to date as the
// keys go by.
#pragma once

#include "threads.cuh"

// A tensor of [batch, heads, positions, elements], with its four strides.
template <class T> struct Heads {
  T *data;
  Index batch, head, position, element;

  __device__ T &at(Index b, Index h, Index p, Index e) const {
    return data[b * batch + h * head + p * position + e * element];
  }
};

// What a query gives whose scores have no softmax.
enum class Undefined { STAYS_NAN, ZERO_IF_ALL_HIDDEN, ALWAYS_ZERO };

// One query, and the keys that it may see.
struct Query {
  Index batch, head, position, first, stop;
};

template <class T> struct Attention {
  Heads<const T> query, key, value;
  Heads<T> output;
  Heads<const bool>
      mask; // these two may be null, and their last axis is the keys
  Heads<const T> bias;
  const Index *ends; // if given, how many keys each entry uses
  Index batches, heads, group, queries, keys;
  Index start;         // the first query's position among the keys, at least
  Index before, after; // how far a query sees from its position
  float scale, softcap, fill;
  bool mask_hides;
  Undefined undefined;

  __device__ Query locate(Index batch, Index head, Index position) const {
    Index end = keys, place = start + position;
    if (ends) {
      end = smaller(larger(ends[batch], Index(0)), keys);
      place = smaller(larger(place, end - queries + position), end - 1);
    }
    const Index stop = smaller(larger(place + after + 1, Index(0)), end);
    const Index first = smaller(larger(place - before, Index(0)), stop);
    return {batch, head, position, first, stop};
  }

  __device__ float score(const Query &q, Index k, float product) const {
    if (k < q.first || k >= q.stop)
      return -infinity();
    float result = product * scale;
    if (softcap > 0)
      result = tanhf(result / softcap) * softcap;
    if (mask.data && mask.at(q.batch, q.head, q.position, k) == mask_hides)
      result = fill;
    if (!bias.data)
      return result;
    const float added = wide(bias.at(q.batch, q.head, q.position, k));
    // The attention operators hide a key so, even one that holds NaN.
    const bool hides =
        undefined == Undefined::ZERO_IF_ALL_HIDDEN && added == -infinity();
    return hides ? added : result + added;
  }

  __device__ void store(const Query &q, Index element, float sum,
                        float weight) const {
    const bool is_zero =
        (undefined != Undefined::STAYS_NAN && weight == 0) ||
        (undefined == Undefined::ALWAYS_ZERO && weight != weight);
    output.at(q.batch, q.head, q.position, element) =
        as<T>(is_zero || !keys ? 0 : sum / weight);
  }
};

__device__ inline float weight_of(float score, float peak) {
  return expf(score - (peak == -infinity() ? 0 : peak));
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

// For many queries. Each warp of a block has `Rows` of them, and all share each
// tile of keys.
template <class T, int Depth, int Width, int Rows>
__device__ void attend_in_tiles(Attention<T> a) {
  constexpr int BLOCK_ROWS = ATTENTION_WARPS * Rows;
  // An odd pitch puts the lanes' rows in different banks.
  __shared__ float tile[WARP][(Depth > Width ? Depth : Width) | 1];
  __shared__ float queries[ATTENTION_WARPS][Rows][Depth];
  const Index tiles = (a.queries + BLOCK_ROWS - 1) / BLOCK_ROWS;
  for (Index item : block_items(a.batches * a.heads * tiles)) {
    const Index batch = item / tiles / a.heads, head = item / tiles % a.heads;
    const Index top = item % tiles * BLOCK_ROWS, own = top + warp() * Rows;
    // Rows past the last query repeat it, and are not stored.
    const auto query = [&](Index row) {
      return a.locate(batch, head, smaller(row, a.queries - 1));
    };
    for (int i = lane(); i < Rows * Depth; i += WARP) {
      const Index position = smaller(own + i / Depth, a.queries - 1);
      queries[warp()][i / Depth][i % Depth] =
          wide(a.query.at(batch, head, position, i % Depth));
    }

    Running<Width> running[Rows];
    const Index stop = query(top + BLOCK_ROWS - 1).stop;
    for (Index first = query(top).first; first < stop; first += WARP) {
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
      if (own + r < a.queries)
        running[r].each_sum([&](int e, float sum) {
          a.store(query(own + r), e, sum, running[r].weight);
        });
  }
}

// Joins what the warps of a block have summed for one query, and stores it.
template <int Width, class T>
__device__ void merge_warps(const Attention<T> &a, const Query &q,
                            const Running<Width> &running) {
  __shared__ float sums[ATTENTION_WARPS][Width];
  const float fading =
      weight_of(running.peak, across_block<Maximum>(running.peak));
  const float weight =
      across_block<Sum>(lane() == 0 ? running.weight * fading : 0);
  running.each_sum(
      [&](int element, float sum) { sums[warp()][element] = sum * fading; });
  __syncthreads();
  for (Index element : items_in_block(Width)) {
    float total = 0;
#pragma unroll
    for (int w = 0; w < ATTENTION_WARPS; ++w)
      total += sums[w][element];
    a.store(q, element, total, weight);
  }
}

// For few queries, as in decoding. A block has one, and its warps divide the
// keys.
template <class T, int Depth, int Width>
__device__ void attend_one_by_one(Attention<T> a) {
  __shared__ float query[Depth];
  for (Index item : block_items(a.batches * a.heads * a.queries)) {
    const Index entry = item / a.queries;
    const Query q =
        a.locate(entry / a.heads, entry % a.heads, item % a.queries);
    const Index head = q.head / a.group;
    for (Index element : items_in_block(Depth))
      query[element] = wide(a.query.at(q.batch, q.head, q.position, element));
    __syncthreads();

    Running<Width> running;
    for (Index first :
         Steps{q.first + warp() * WARP, q.stop, ATTENTION_WARPS * WARP}) {
      const Index key = smaller(first + lane(), q.stop - 1);
      float product = 0;
#pragma unroll 8
      for (int element = 0; element < Depth; ++element)
        product += query[element] * wide(a.key.at(q.batch, head, key, element));
      const float weight = running.admit(a.score(q, first + lane(), product));
      const int count = smaller(q.stop - first, Index(WARP));
#pragma unroll 4
      for (int k = 0; k < count; ++k)
        running.add(__shfl_sync(ALL_LANES, weight, k), [&](int e) {
          return wide(a.value.at(q.batch, head, first + k, e));
        });
    }
    merge_warps(a, q, running);
  }
}
