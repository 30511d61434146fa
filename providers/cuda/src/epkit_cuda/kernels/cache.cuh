// Rotary embedding, and what GroupQueryAttention does before it attends.
#pragma once

#include "attention.cuh"

// Tables of [positions, half]. They turn the first 2 * half elements of a head.
template <class T> struct Rotation {
  const T *cos, *sin;
  Index positions, half;
  bool is_interleaved;
  Fault fault;

  __device__ T turned(const Heads<const T> &x, Index b, Index h, Index p,
                      Index e, Index angle) const {
    if (e >= 2 * half)
      return x.at(b, h, p, e);
    if (angle < 0 || angle >= positions) {
      fault.raise();
      return T{};
    }
    const bool is_second = is_interleaved ? e % 2 : e >= half;
    const Index partner =
        e + (is_second ? -1 : 1) * (is_interleaved ? 1 : half);
    const Index at = angle * half + (is_interleaved ? e / 2 : e % half);
    const float across = wide(x.at(b, h, p, partner)) * wide(sin[at]);
    return as<T>(wide(x.at(b, h, p, e)) * wide(cos[at]) +
                 (is_second ? across : -across));
  }
};

template <class T> struct Rotate {
  Heads<const T> input;
  Heads<T> output;
  Heads<const Index> position_ids; // may be null
  Rotation<T> rotation;
  Index count, heads, length, size;
  Index batch_step, token_step; // added to the ids
};

template <class T> __device__ void rotate(Rotate<T> a) {
  for (Index i : thread_items(a.count)) {
    const Index row = i / a.size, entry = row / a.length, e = i % a.size;
    const Index b = entry / a.heads, h = entry % a.heads, p = row % a.length;
    const Index id = a.position_ids.data ? a.position_ids.at(b, 0, p, 0) : 0;
    const Index angle = id + b * a.batch_step + p * a.token_step;
    a.output.at(b, h, p, e) = a.rotation.turned(a.input, b, h, p, e, angle);
  }
}

// It writes dense tensors: the rotated queries, and the cache with the new
// tokens added. A cache that lies on its past gets only the new tokens.
template <class T> struct CacheStep {
  Heads<const T> query, key, value, past_key, past_value;
  T *turned_query, *present_key, *present_value;
  const int *last_keys;
  const Index *position_ids; // may be null, as may turned_query
  Index *ends;
  Rotation<T> rotation; // with a half of 0, it turns nothing
  Index batches, heads, kv_heads, size, queries, new_keys, past, capacity,
      total;
  Fault fault;

  __device__ Index end(Index b) const { return last_keys[b] + Index(1); }
  __device__ Index start(Index b) const {
    return larger(end(b) - queries, Index(0));
  }
  __device__ Index kept(Index b) const { return new_keys ? start(b) : end(b); }

  __device__ bool is_valid(Index b) const {
    return queries <= total && 0 <= end(b) && end(b) <= total &&
           kept(b) <= past;
  }

  __device__ Index angle(Index b, Index token) const {
    const Index position = start(b) + token;
    if (queries == total)
      return position_ids ? position_ids[0] + position : position;
    if (position_ids)
      return position_ids[b * queries + token];
    return position < end(b) ? position : 0;
  }
};

template <class T> __device__ void turn_query(const CacheStep<T> &a, Index i) {
  const Index row = i / a.size, entry = row / a.queries, b = entry / a.heads,
              p = row % a.queries;
  const Index angle = a.is_valid(b) ? a.angle(b, p) : 0;
  a.turned_query[i] =
      a.rotation.turned(a.query, b, entry % a.heads, p, i % a.size, angle);
}

// The keys or the values.
template <class T> struct Cache {
  Heads<const T> fresh, past;
  T *present;
  bool is_turned;
};

template <class T>
__device__ T new_element(const CacheStep<T> &a, const Cache<T> &cache, Index b,
                         Index h, Index token, Index e) {
  if (!cache.is_turned)
    return cache.fresh.at(b, h, token, e);
  return a.rotation.turned(cache.fresh, b, h, token, e, a.angle(b, token));
}

// Spare rows become zeros, whatever the past cache holds there.
template <class T>
__device__ void fill(const CacheStep<T> &a, const Cache<T> &cache, Index i) {
  const Index row = i / a.size, entry = row / a.capacity, e = i % a.size;
  const Index b = entry / a.kv_heads, h = entry % a.kv_heads,
              p = row % a.capacity;
  const Index token = p - a.kept(b);
  if (!a.is_valid(b) || token >= a.new_keys)
    cache.present[i] = T{};
  else if (token < 0)
    cache.present[i] = cache.past.at(b, h, p, e);
  else
    cache.present[i] = new_element(a, cache, b, h, token, e);
}

// `i` counts the elements of the new tokens.
template <class T>
__device__ void append(const CacheStep<T> &a, const Cache<T> &cache, Index i) {
  const Index row = i / a.size, entry = row / a.new_keys, e = i % a.size;
  const Index b = entry / a.kv_heads, h = entry % a.kv_heads,
              token = row % a.new_keys;
  if (a.is_valid(b))
    cache.present[(entry * a.capacity + a.kept(b) + token) * a.size + e] =
        new_element(a, cache, b, h, token, e);
}

template <class T>
__device__ void extend(const CacheStep<T> &a, const Cache<T> &cache) {
  const Index row = a.batches * a.kv_heads * a.size;
  if (a.past == a.capacity && cache.past.data == cache.present) {
    for (Index i : thread_items(row * a.new_keys))
      append(a, cache, i);
  } else {
    for (Index i : thread_items(row * a.capacity))
      fill(a, cache, i);
  }
}

template <class T> __device__ void advance_cache(CacheStep<T> a) {
  for (Index b : thread_items(a.batches)) {
    a.ends[b] = a.end(b);
    if (!a.is_valid(b))
      a.fault.raise();
  }
  if (a.turned_query)
    for (Index i : thread_items(a.batches * a.heads * a.queries * a.size))
      turn_query(a, i);
  extend(a, Cache<T>{a.key, a.past_key, a.present_key, true});
  extend(a, Cache<T>{a.value, a.past_value, a.present_value, false});
}
