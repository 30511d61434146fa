// What GroupQueryAttention does to its cache.
#pragma once

#include "rotation.cuh"

// How many of the first tokens a sliding cache has dropped. A full one drops
// all its slack at once.
__device__ inline Index dropped(Index tokens, Index capacity, Index window) {
  if (!window || tokens <= capacity)
    return 0;
  const Index slack = capacity - window + 1;
  return (tokens - capacity + slack - 1) / slack * slack;
}

// Where each entry of the batch stands, counted in tokens.
struct Lengths {
  const int *last_keys;
  const Index *position_ids; // may be null
  Index batches, queries, new_keys, past, total;
  Index window; // of a sliding cache, or 0
  Fault fault;

  __device__ Index end(Index b) const { return last_keys[b] + Index(1); }
  __device__ Index start(Index b) const {
    return larger(end(b) - queries, Index(0));
  }
  __device__ Index gone(Index b) const { return dropped(start(b), past, window); }
  __device__ Index kept(Index b) const {
    return new_keys ? start(b) - gone(b) : end(b);
  }

  __device__ bool is_valid(Index b) const {
    return queries <= total && 0 <= end(b) && end(b) <= total &&
           kept(b) <= past;
  }

  // It raises the fault, and gives no keys, for an entry that is not valid.
  __device__ Index checked_end(Index b) const {
    if (is_valid(b))
      return end(b) - gone(b);
    fault.raise();
    return 0;
  }

  // The row of the rotation's tables.
  __device__ Index angle(Index b, Index token) const {
    const Index position = start(b) + token;
    if (!is_valid(b))
      return 0;
    if (queries == total)
      return position_ids ? position_ids[0] + position : position;
    if (position_ids)
      return position_ids[b * queries + token];
    return position < end(b) ? position : 0;
  }
};

// For a single token of each entry. All layers read these, and so their
// launches do not depend on the length.
struct TokenPlaces {
  Index *ends, *rows, *angles; // a row or an angle of -1 is invalid
};

template <class T>
__device__ void place_tokens(Lengths a, Rotation<T> rotation, TokenPlaces to) {
  for (Index b : thread_items(a.batches)) {
    to.ends[b] = a.checked_end(b);
    to.rows[b] = a.is_valid(b) ? a.kept(b) : -1;
    to.angles[b] = rotation.checked(a.angle(b, 0));
  }
}

// The keys or the values. Past and present are dense, and may be one tensor.
template <class T> struct Cache {
  Heads<const T> fresh;
  const T *past;
  T *present;
  Index heads, size, past_rows, rows;

  __device__ bool is_in_place() const {
    return past == present && past_rows == rows;
  }

  // A head of the present gets `kept` rows of the past, and zeros after `added`
  // more. `part` divides its packs among the threads.
  template <int Lanes>
  __device__ void carry(Index entry, Index kept, Index added, Steps part) const {
    const T *source = past + entry * past_rows * size;
    T *target = present + entry * rows * size;
#pragma unroll 4
    for (Index i = part.at * Lanes; i < rows * size; i += part.step * Lanes)
      if (i < kept * size)
        store_pack(target + i, load_pack<Lanes>(source + i));
      else if (i >= (kept + added) * size)
        store_pack(target + i, Pack<T, Lanes>{});
  }
};

// It writes the rotated queries, which are dense, and the new tokens.
template <class T> struct CacheStep {
  Lengths lengths;
  Heads<const T> query;
  Heads<T> turned_query; // may be null
  Cache<T> keys, values;
  Rotation<T> rotation;
  Index *ends;
  Index heads;
};

template <int Lanes, class T>
__device__ Pack<T, Lanes> turned(const CacheStep<T> &a, const Heads<const T> &x,
                                 const Place &at) {
  const Index angle = a.rotation.checked(a.lengths.angle(at.batch, at.position));
  return a.rotation.turned(x.row(at.batch, at.head, at.position), at.first,
                           a.rotation.template angles<Lanes>(angle, at.first));
}

template <int Lanes, class T> __device__ void append(const CacheStep<T> &a) {
  const Cache<T> &keys = a.keys;
  const Packs<Lanes> packs{a.lengths.batches, keys.heads, a.lengths.new_keys,
                           keys.size};
  for (Index i : thread_items(packs.count())) {
    const Place at = packs[i];
    if (!a.lengths.is_valid(at.batch))
      continue;
    const Index row = (at.batch * keys.heads + at.head) * keys.rows +
                      a.lengths.kept(at.batch) + at.position;
    const T *value = a.values.fresh.row(at.batch, at.head, at.position);
    store_pack(keys.present + row * keys.size + at.first,
               turned<Lanes>(a, keys.fresh, at));
    store_pack(a.values.present + row * keys.size + at.first,
               load_pack<Lanes>(value + at.first));
  }
}

// The blocks are dealt out to the heads, or else take several each.
template <int Lanes, class T>
__device__ void carry(const Lengths &lengths, const Cache<T> &cache) {
  const Index entries = lengths.batches * cache.heads;
  if (cache.is_in_place() || !entries)
    return;
  const Index parts = larger(gridDim.x / entries, Index(1));
  for (Index item : block_items(entries * parts)) {
    const Index entry = item / parts, b = entry / cache.heads;
    const Steps part{item % parts * blockDim.x + threadIdx.x, 0, parts * blockDim.x};
    const bool is_valid = lengths.is_valid(b);
    cache.template carry<Lanes>(entry, is_valid ? lengths.kept(b) : 0,
                                is_valid ? lengths.new_keys : 0, part);
  }
}

template <class T, int Lanes> __device__ void advance_cache(CacheStep<T> a) {
  const Lengths &lengths = a.lengths;
  for (Index b : thread_items(lengths.batches))
    a.ends[b] = lengths.checked_end(b);
  const Packs<Lanes> packs{lengths.batches, a.heads, lengths.queries, a.keys.size};
  for (Index i : thread_items(a.turned_query.data ? packs.count() : 0)) {
    const Place at = packs[i];
    store_pack(a.turned_query.row(at.batch, at.head, at.position) + at.first,
               turned<Lanes>(a, a.query, at));
  }
  append<Lanes>(a);
  carry<Lanes>(lengths, a.keys);
  carry<Lanes>(lengths, a.values);
}

// The keys or the values of a sliding cache. `extended` has the past's rows and
// the new ones. All are dense, and past and present may be one tensor.
template <class T> struct SlidingCache {
  const T *past, *extended;
  T *present;
};

template <class T> struct Slide {
  SlidingCache<T> caches[2];
  const Index *ends; // within the extended rows; 0 for an entry that is not valid
  Index batches, heads, capacity, rows, size, window;
};

template <class T, int Lanes> __device__ void slide(Slide<T> a) {
  follow_earlier_kernels();
  const Packs<Lanes> packs{a.batches, a.heads, a.capacity, a.size};
  for (Index i : thread_items(packs.count())) {
    const auto [b, h, row, first] = packs[i];
    const Index entry = b * a.heads + h, end = a.ends[b];
    const Index from = row + dropped(end, a.capacity, a.window);
    const Index source = (entry * a.rows + from) * a.size + first;
    UNROLLED for (const SlidingCache<T> &cache : a.caches)
      if (end || cache.past != cache.present)
        store_pack(cache.present + (entry * a.capacity + row) * a.size + first,
                   from < a.rows ? load_pack<Lanes>(cache.extended + source)
                                 : Pack<T, Lanes>{});
  }
}
