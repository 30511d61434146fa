// Flash attention. A block takes some queries of one head, and goes through the
// keys a tile at a time. The elements of a head are adjacent, and every row
// starts on 16 bytes.
#pragma once

#include "attention.cuh"
#include "flash_products.cuh"

constexpr int FLASH_WARPS = 4;

// What masks.cuh has made. Each is there if the form says so.
template <class T> struct FlashMasks {
  Heads<const T> bias;
  Heads<const unsigned char> keep;
  Heads<const int> stops;
};

// Key 8t + 2n + i of each 32 goes to row 8n + 2t + i of its tile. Attention
// does not mind the order, and so lane t gets the scores of 8 adjacent keys,
// whose mask is one load.
__device__ constexpr int shuffled(int key) {
  return (key & ~30) | (key & 6) << 2 | (key & 24) >> 2;
}

// Rows from `count` on become zeros, as do the columns from `Size` on.
template <int Size, class T, int Keys, int Pitch>
__device__ void start_tile(T (&tile)[Keys][Pitch], const T *first, Index pitch,
                           int count) {
  constexpr int UNIT = PER_WORDS<T>, UNITS = Pitch / UNIT - 1;
  constexpr int ACROSS = power_of_two_from(UNITS < 4 ? 4 : UNITS);
  constexpr int AT_ONCE = FLASH_WARPS * WARP / ACROSS;
  const int column = threadIdx.x % ACROSS * UNIT, top = threadIdx.x / ACROSS;
  if (UNITS < ACROSS && column >= UNITS * UNIT)
    return;
  const bool is_inside = Size == UNITS * UNIT || column < Size;
  const T *source = first + top * pitch + column;
  UNROLLED for (int i = 0; i < Keys; i += AT_ONCE, source += AT_ONCE * pitch)
    start_copy(&tile[shuffled(top) + shuffled(i)][column], source,
               is_inside && top + i < count);
}

// A lane has the rows r = 2m + lower: two of each of its warp's tiles m.
template <class T, FlashForm F> struct FlashWarp {
  using Products = FlashProducts<T, F>;
  using Scores = typename Products::Scores;
  static constexpr int QUERIES = 16 * F.tiles, ROWS = 2 * F.tiles;
  static constexpr int KEYS = F.keys, UNIT = PER_WORDS<T>;
  static constexpr int PITCH = Products::WIDTH + UNIT;

  // Of 8 keys in each 32.
  struct Masks {
    Words bias[ROWS][KEYS / 32][8 / UNIT];
    unsigned keep[ROWS][KEYS / 32];
  };

  const Attention<T> &a;
  const int batch, head, top, end;
  Products products;
  float peaks[ROWS], weights[ROWS] = {};

  // Rows past the last query repeat it, and are not stored.
  __device__ int clamped(int query) const {
    return min(query, int(a.queries) - 1);
  }
  __device__ int position(int r) const {
    return clamped(top + 8 * r + lane() / 4);
  }
  __device__ Span span(int query) const {
    const Span own = F.banded ? a.span(end, clamped(query)) : Span{0, end};
    return {F.windowed ? own.first : 0, own.stop};
  }

  // Which key a lane's i-th score of a row belongs to, less 8t.
  __device__ static constexpr int key_of(int i) { return i / 8 * 32 + i % 8; }
  __device__ static float &at(Scores &scores, int r, int i) {
    return scores[r / 2][i / 2][r % 2 * 2 + i % 2];
  }

  __device__ __forceinline__ void load_queries() {
    UNROLLED for (int r = 0; r < ROWS; ++r) {
      products.load_query(r / 2, r % 2, a.query.row(batch, head, position(r)));
      peaks[r] = -infinity();
    }
  }

  __device__ __forceinline__ Masks load(const FlashMasks<T> &masks, int first) {
    Masks own;
    UNROLLED for (int r = 0; r < ROWS; ++r)
      UNROLLED for (int i = 0; i < KEYS / 32; ++i) {
        const int key = first + 32 * i + lane() % 4 * 8;
        const T *bias = masks.bias.row(batch, head, position(r)) + key;
        UNROLLED for (int j = 0; j < 8 / UNIT; ++j)
          own.bias[r][i][j] =
              F.biased && key < end ? load_words(bias + j * UNIT) : Words{};
        const unsigned char *keep = masks.keep.row(batch, head, position(r));
        own.keep[r][i] = F.kept && key < end ? keep[key / 8] : 0;
      }
    return own;
  }

  __device__ __forceinline__ void apply(Scores &scores, const Masks &masks) {
    const float unscale = F.folded ? 1 / a.scale : 1;
    UNROLLED for (int r = 0; r < ROWS; ++r)
      UNROLLED for (int i = 0; i < KEYS / 4; ++i) {
        float &score = at(scores, r, i);
        score *= F.folded ? 1 : a.scale;
        if (F.capped)
          score = a.capped(score);
        if (F.kept && !(masks.keep[r][i / 8] >> i % 8 & 1))
          score = a.fill * unscale;
        const Words &bias = masks.bias[r][i / 8][i % 8 / UNIT];
        if (F.biased)
          score = a.biased(score, element_of<T>(bias, i % UNIT), unscale);
      }
  }

  __device__ __forceinline__ void hide_the_unseen(Scores &scores, int first) {
    UNROLLED for (int r = 0; r < ROWS; ++r) {
      const Span seen = span(position(r));
      const int own = first + lane() % 4 * 8;
      UNROLLED for (int i = 0; i < KEYS / 4; ++i)
        if (key_of(i) >= seen.stop - own ||
            (F.windowed && key_of(i) < seen.first - own))
          at(scores, r, i) = -infinity();
    }
  }

  // The running softmax, in powers of 2. Four lanes share a row, and add their
  // weights at the end. Unless it is folded, the peak is subtracted first, so
  // that a score near the lowest float neither overflows nor leaves a residue.
  __device__ __forceinline__ void weigh(Scores &scores) {
    const float early = F.folded ? a.scale * LOG2_E : 1;
    constexpr float LATE = F.folded ? 1 : LOG2_E;
    UNROLLED for (int r = 0; r < ROWS; ++r) {
      float most = -infinity();
      UNROLLED for (int i = 0; i < KEYS / 4; ++i)
        most = fmaxf(most, at(scores, r, i));
      const float peak = fmaxf(peaks[r], lane_max<1, 4>(most) * early);
      const float base = finite_peak(peak);
      const float fading = exp2_fast((peaks[r] - base) * LATE);
      peaks[r] = peak;
      weights[r] *= fading;
      UNROLLED for (int i = 0; i < Products::WIDTH / 4; ++i)
        products.sums[r / 2][i / 2][r % 2 * 2 + i % 2] *= fading;
      UNROLLED for (int i = 0; i < KEYS / 4; ++i) {
        float &score = at(scores, r, i);
        score = exp2_fast((score * early - base) * LATE);
        weights[r] += score;
      }
    }
  }

  // It goes through shared memory, so that it is stored 16 bytes at a time.
  __device__ __forceinline__ void store(T (&staged)[QUERIES][PITCH]) {
    UNROLLED for (int r = 0; r < ROWS; ++r) {
      const float peak = F.folded ? peaks[r] / LOG2_E : peaks[r];
      const Share share = a.share(head, peak, lane_sum<1, 4>(weights[r]));
      UNROLLED for (int d = 0; d < Products::WIDTH / 8; ++d) {
        const float(&four)[4] = products.sums[r / 2][d];
        store_two(&staged[8 * r + lane() / 4][Products::column(d)],
                  share.of(four[r % 2 * 2]), share.of(four[r % 2 * 2 + 1]));
      }
    }
    __syncwarp();
    constexpr int UNITS = F.width / UNIT;
    UNROLLED for (int i = 0; i < QUERIES * UNITS; i += WARP) {
      const int row = (i + lane()) / UNITS, left = (i + lane()) % UNITS * UNIT;
      if (row < QUERIES && top + row < a.queries)
        store_words(a.output.row(batch, head, top + row) + left,
                    load_words(&staged[row][left]));
    }
  }

  // Of the block's queries, which start at `first`.
  __device__ int last_stop(const Heads<const int> &stops, int first) const {
    int stop = 0;
    UNROLLED for (int i = 0; i < FLASH_WARPS * QUERIES; i += WARP)
      stop = max(stop, *stops.row(batch, head, clamped(first + i + lane())));
    return across_warp<Maximum>(stop);
  }
};

// The grid has a block for each tile of queries of each head.
template <class T, FlashForm F>
__device__ void attend_in_tiles(Attention<T> a, FlashMasks<T> masks) {
  using Warp = FlashWarp<T, F>;
  constexpr int QUERIES = FLASH_WARPS * Warp::QUERIES, KEYS = F.keys;
  __shared__ union {
    typename Warp::Products::Tile tiles[F.stages];
    T staged[FLASH_WARPS][Warp::QUERIES][Warp::PITCH];
  } memory;

  // Where blocks may differ in length, the longest go first.
  const unsigned heads = a.heads, entries = a.batches * heads;
  const unsigned parts = (a.queries + QUERIES - 1) / QUERIES;
  const unsigned entry = F.banded ? blockIdx.x % entries : blockIdx.x / parts;
  const unsigned part = F.banded ? blockIdx.x / entries : blockIdx.x % parts;
  const int batch = entry / heads, head = entry % heads;
  const int top = (parts - 1 - part) * QUERIES;
  Warp own{a, batch, head, top + warp() * Warp::QUERIES, a.end_of(batch)};

  const int begin = own.span(top).first / KEYS * KEYS;
  const int count = own.span(top + QUERIES - 1).stop;
  const T *keys = a.key.row(batch, head / int(a.group), 0);
  const T *values = a.value.row(batch, head / int(a.group), 0);
  const auto start_tiles = [&](int stage, int first) {
    const Index k = a.key.position, v = a.value.position;
    auto &tile = memory.tiles[stage];
    start_tile<F.depth>(tile.keys, keys + first * k, k, count - first);
    start_tile<F.width>(tile.values, values + first * v, v, count - first);
  };
  if (begin < count)
    start_tiles(0, begin);
  own.load_queries();
  const int stop = F.surveyed ? min(count, own.last_stop(masks.stops, top)) : count;
  const Span upper = own.span(own.top);
  const Span lower = own.span(own.top + Warp::QUERIES - 1);

  for (int first = begin, stage = 0; first < stop;
       first += KEYS, stage ^= F.stages - 1) {
    // They are asked for early, to arrive during the first product.
    const typename Warp::Masks loaded = own.load(masks, first);
    if (F.stages == 1 && first != begin) {
      __syncthreads();
      start_tiles(0, first);
    }
    finish_copies();
    __syncthreads(); // this stage has arrived, and nobody still reads the other
    if (F.stages == 2 && first + KEYS < stop)
      start_tiles(stage ^ 1, first + KEYS);
    if (own.top >= a.queries || first >= lower.stop || first + KEYS <= upper.first)
      continue;

    typename Warp::Scores scores = {};
    own.products.score(scores, memory.tiles[stage]);
    own.apply(scores, loaded);
    // Only the tiles at an edge pay for comparing positions.
    if (first + KEYS > upper.stop || first < lower.first)
      own.hide_the_unseen(scores, first);
    own.weigh(scores);
    own.products.mix(scores, memory.tiles[stage]);
  }
  __syncthreads();
  own.store(memory.staged[warp()]);
}
