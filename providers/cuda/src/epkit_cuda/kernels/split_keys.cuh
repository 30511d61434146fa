// Attention for one query of each head, as in decoding. The keys are split among
// blocks, each of which reads its keys once for a group of heads. The last block
// to finish joins the results. It can also rotate the new token, and append it.
#pragma once

#include "cache.cuh"

constexpr int SPLIT_WARPS = 8, KEYS_IN_FLIGHT = 4;

struct SplitForm {
  int size;  // of a head
  int group; // the heads of a block; it divides those that share their keys
  bool appends;
};

struct Splits {
  float *partials; // [groups, count, heads of a group, size + 2]
  int *arrivals;   // [groups]: zeros, and left as zeros
  Index count;
};

// With it, Attention's keys and values are the past ones.
template <class T> struct NewToken {
  Cache<T> keys, values;
  Rotation<T> rotation;
  const Index *rows, *angles; // as TokenPlaces has them
};

// One element of a softmax-weighted sum over some of the keys.
struct Partial {
  float peak, weight, sum;

  __device__ static float weight_of(float score, float base) {
    return exp2_fast((score - base) * LOG2_E);
  }

  __device__ void join(Partial other) {
    const float most = fmaxf(peak, other.peak), base = finite_peak(most);
    const float mine = weight_of(peak, base), theirs = weight_of(other.peak, base);
    *this = {most, weight * mine + other.weight * theirs,
             sum * mine + other.sum * theirs};
  }
};

template <class T, SplitForm F> struct SplitBlock {
  static constexpr int SIZE = F.size, GROUP = F.group, UNIT = PER_WORDS<T>;
  static constexpr int THREADS = SPLIT_WARPS * WARP;
  static constexpr int LANES = power_of_two_from(SIZE / UNIT); // share a key
  static constexpr int AT_ONCE = THREADS / LANES;
  static constexpr int CHUNK = AT_ONCE * KEYS_IN_FLIGHT;
  using Results = float[GROUP][SIZE + 2]; // the sums, the peak and the weight

  const Attention<T> &a;
  const Splits &splits;
  const NewToken<T> &token;
  const int entry, split, batch, head, kv_head; // `head` is the first
  const Span span;
  const int stored; // the keys before it are read, and a new one lies there
  Words k[KEYS_IN_FLIGHT], v[KEYS_IN_FLIGHT];
  float queries[GROUP][UNIT], sums[GROUP][UNIT] = {};
  float peaks[GROUP], weights[GROUP] = {};

  // Spare lanes repeat the last one, and count for nothing.
  __device__ static bool is_spare() {
    return LANES * UNIT > SIZE && threadIdx.x % LANES * UNIT >= SIZE;
  }
  __device__ static int column() {
    return is_spare() ? SIZE - UNIT : threadIdx.x % LANES * UNIT;
  }
  __device__ static int key_at(int first, int i) {
    return first + i * AT_ONCE + int(threadIdx.x) / LANES;
  }
  __device__ int stop() const { return stored + F.appends; }
  __device__ bool owns_cache() const { return head == kv_head * a.group; }

  // A short context leaves most blocks idle.
  __device__ int busy() const {
    const int chunks = (stop() - span.first + CHUNK - 1) / CHUNK;
    return max(min(int(splits.count), chunks), 1);
  }

  __device__ __forceinline__ void load_chunk(int first) {
    UNROLLED for (int i = 0; i < KEYS_IN_FLIGHT; ++i) {
      const int key = key_at(first, i);
      const bool is_stored = key < stored;
      k[i] = is_stored ? load_once(a.key.row(batch, kv_head, key) + column()) : Words{};
      v[i] = is_stored ? load_once(a.value.row(batch, kv_head, key) + column()) : Words{};
    }
  }

  __device__ __forceinline__ void load_queries(const Angles<UNIT> &angles) {
    UNROLLED for (int h = 0; h < GROUP; ++h) {
      const T *row = a.query.row(batch, head + h, 0);
      const Pack<T, UNIT> query = token.rotation.turned(row, column(), angles);
      UNROLLED for (int e = 0; e < UNIT; ++e)
        queries[h][e] = wide(query.lanes[e]);
      peaks[h] = -infinity();
    }
  }

  __device__ __forceinline__ void insert(int first, Words key, Words value) {
    const Index row = (batch * token.keys.heads + kv_head) * token.keys.rows + stored;
    UNROLLED for (int i = 0; i < KEYS_IN_FLIGHT; ++i)
      if (key_at(first, i) == stored) {
        k[i] = key, v[i] = value;
        if (owns_cache() && !is_spare()) {
          store_words(token.keys.present + row * SIZE + column(), key);
          store_words(token.values.present + row * SIZE + column(), value);
        }
      }
  }

  __device__ __forceinline__ void add_chunk(int first, int h) {
    const Query query{batch, head + h, 0, span};
    float scores[KEYS_IN_FLIGHT], peak = peaks[h];
    UNROLLED for (int i = 0; i < KEYS_IN_FLIGHT; ++i) {
      float product = 0;
      UNROLLED for (int e = 0; e < UNIT; ++e)
        product += queries[h][e] * element_of<T>(k[i], e);
      product = lane_sum<1, LANES>(is_spare() ? 0 : product);
      scores[i] = a.score(query, key_at(first, i), product);
      peak = fmaxf(peak, scores[i]);
    }
    peak = lane_max<LANES, WARP>(peak);
    const float base = finite_peak(peak);
    const float fading = Partial::weight_of(peaks[h], base);
    peaks[h] = peak;
    weights[h] *= fading;
    UNROLLED for (int e = 0; e < UNIT; ++e)
      sums[h][e] *= fading;
    UNROLLED for (int i = 0; i < KEYS_IN_FLIGHT; ++i) {
      const float weight = Partial::weight_of(scores[i], base);
      weights[h] += weight;
      UNROLLED for (int e = 0; e < UNIT; ++e)
        sums[h][e] += weight * element_of<T>(v[i], e);
    }
  }

  __device__ __forceinline__ void report(Results &results) {
    UNROLLED for (int h = 0; h < GROUP; ++h) {
      UNROLLED for (int e = 0; e < UNIT; ++e) {
        const float sum = lane_sum<LANES, WARP>(sums[h][e]);
        if (lane() < SIZE / UNIT)
          results[h][column() + e] = sum;
      }
      const float weight = lane_sum<LANES, WARP>(weights[h]);
      if (lane() == 0)
        results[h][SIZE] = peaks[h], results[h][SIZE + 1] = weight;
    }
  }

  __device__ float *partial(int of_split, int h) const {
    const Index block = entry * splits.count + of_split;
    return splits.partials + (block * GROUP + h) * (SIZE + 2);
  }

  __device__ void store(int h, int e, const Partial &all) const {
    const Share share = a.share(head + h, all.peak, all.weight);
    a.output.row(batch, head + h, 0)[e] = as<T>(share.of(all.sum));
  }

  __device__ void join_warps(const Results (&of_warps)[SPLIT_WARPS]) const {
    for (int i = threadIdx.x; i < GROUP * SIZE; i += THREADS) {
      const int h = i / SIZE, e = i % SIZE;
      Partial all{-infinity(), 0, 0};
      UNROLLED for (const Results &each : of_warps)
        all.join({each[h][SIZE], each[h][SIZE + 1], each[h][e]});
      if (busy() == 1) {
        store(h, e, all);
        continue;
      }
      partial(split, h)[e] = all.sum;
      if (e == 0)
        partial(split, h)[SIZE] = all.peak, partial(split, h)[SIZE + 1] = all.weight;
    }
  }

  __device__ bool arrives_last() const {
    __shared__ bool is_last;
    __syncthreads();
    if (threadIdx.x == 0) {
      __threadfence(); // the block's results are visible before its arrival is
      is_last = atomicAdd(splits.arrivals + entry, 1) == busy() - 1;
      __threadfence();
      if (is_last)
        splits.arrivals[entry] = 0;
    }
    __syncthreads();
    return is_last;
  }

  __device__ void join_blocks() const {
    const int count = busy();
    for (int i = threadIdx.x; i < GROUP * SIZE; i += THREADS) {
      Partial all{-infinity(), 0, 0};
      for (int first = 0; first < count; first += 16) {
        Partial some[16]; // loaded together, past L1
        UNROLLED for (int s = 0; s < 16; ++s) {
          const float *p = partial(min(first + s, count - 1), i / SIZE);
          some[s] = {__ldcg(p + SIZE), __ldcg(p + SIZE + 1), __ldcg(p + i % SIZE)};
        }
        UNROLLED for (int s = 0; s < 16; ++s)
          if (first + s < count)
            all.join(some[s]);
      }
      store(i / SIZE, i % SIZE, all);
    }
  }

  // The first chunk and the angles are asked for before the earlier kernel ends.
  __device__ __forceinline__ void attend() {
    __shared__ Results of_warps[SPLIT_WARPS];
    const int begin = span.first + split * CHUNK, step = busy() * CHUNK;
    load_chunk(begin);
    const Angles<UNIT> angles = token.rotation.template angles<UNIT>(
        F.appends ? token.angles[batch] : 0, column());

    wait_for_earlier_kernels();
    Words key = {}, value = {};
    if (F.appends) {
      const T *fresh = token.keys.fresh.row(batch, kv_head, 0);
      const Pack<T, UNIT> turned = token.rotation.turned(fresh, column(), angles);
      key = words_of<T>([&](int e) { return wide(turned.lanes[e]); });
      value = load_words(token.values.fresh.row(batch, kv_head, 0) + column());
    }
    load_queries(angles);
    for (int first = begin; first < stop(); first += step) {
      if (first != begin)
        load_chunk(first);
      if (F.appends)
        insert(first, key, value);
      UNROLLED for (int h = 0; h < GROUP; ++h)
        add_chunk(first, h);
    }
    report(of_warps[warp()]);
    __syncthreads();
    join_warps(of_warps);
    if (busy() > 1 && arrives_last())
      join_blocks();
  }

  __device__ void carry(const Cache<T> &cache) const {
    const Steps part{split * THREADS + threadIdx.x, 0, splits.count * THREADS};
    if (owns_cache() && !cache.is_in_place())
      cache.template carry<UNIT>(batch * cache.heads + kv_head, max(stored, 0),
                                 stored >= 0, part);
  }
};

// The grid has `splits.count` blocks for each group of heads.
template <class T, SplitForm F>
__device__ void attend_by_splits(Attention<T> a, Splits splits, NewToken<T> token) {
  let_next_kernel_start();
  const unsigned count = splits.count, groups = unsigned(a.heads) / F.group;
  const int entry = blockIdx.x / count, split = blockIdx.x % count;
  const int batch = entry / groups, head = entry % groups * F.group;
  const Span span = a.span(a.end_of(batch), 0);
  const int stored = F.appends ? int(token.rows[batch]) : span.stop;
  SplitBlock<T, F> block{a,    splits, token, entry, split,
                         batch, head,  head / int(a.group), span,  stored};
  if (split < block.busy())
    block.attend();
  else
    wait_for_earlier_kernels();
  if (F.appends) {
    block.carry(token.keys);
    block.carry(token.values);
  }
}
