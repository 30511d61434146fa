// What attention means. No kernel stores its scores: each keeps the softmax up
// to date as the keys go by.
#pragma once

#include "threads.cuh"

// A tensor of [batch, heads, positions, elements], with its four strides.
template <class T> struct Heads {
  T *data;
  Index batch, head, position, element;

  __device__ T *row(Index b, Index h, Index p) const {
    return data + b * batch + h * head + p * position;
  }
  __device__ T &at(Index b, Index h, Index p, Index e) const {
    return row(b, h, p)[e * element];
  }
};

// What a query gives whose scores have no softmax.
enum class Undefined { STAYS_NAN, ZERO_IF_ALL_HIDDEN, ALWAYS_ZERO };

// The keys that a query may see.
struct Span {
  int first, stop;
};

struct Query {
  int batch, head, position;
  Span span;
};

// What turns a weighted sum of values into the output.
struct Share {
  float factor;

  __device__ float of(float sum) const { return factor == 0 ? 0 : sum * factor; }
};

// What softmax subtracts: while every score is hidden, infinity minus infinity
// must not arise.
__device__ inline float finite_peak(float peak) {
  return peak == -infinity() ? 0 : peak;
}

template <class T> struct Attention {
  Heads<const T> query, key, value;
  Heads<T> output;
  Heads<const bool> keep; // this and the next three may be null
  Heads<const T> bias;    // its last axis is the keys, as is that of `keep`
  const T *sinks;
  const Index *ends; // how many keys each entry uses
  Index batches, heads, group, queries, keys;
  Index start;         // the first query's position among the keys, at least
  Index before, after; // how far a query sees from its position
  float scale, softcap, fill;
  bool keep_is_inverted;
  Undefined undefined;

  __device__ int end_of(int batch) const {
    return ends ? smaller(larger(ends[batch], Index(0)), keys) : keys;
  }

  __device__ Span span(int end, int position) const {
    Index place = start + position;
    if (ends)
      place = smaller(larger(place, end - queries + position), end - Index(1));
    const Index stop = smaller(larger(place + after + 1, Index(0)), Index(end));
    return {int(smaller(larger(place - before, Index(0)), stop)), int(stop)};
  }

  __device__ float capped(float score) const {
    return tanhf(score / softcap) * softcap;
  }

  // The attention operators hide a key by a bias, even one that holds NaN.
  __device__ float biased(float score, float added, float unit = 1) const {
    const bool hides = undefined == Undefined::ZERO_IF_ALL_HIDDEN;
    return hides && added == -infinity() ? added : score + added * unit;
  }

  __device__ float score(const Query &q, int k, float product) const {
    if (k < q.span.first || k >= q.span.stop)
      return -infinity();
    float result = softcap > 0 ? capped(product * scale) : product * scale;
    if (keep.data && keep.at(q.batch, q.head, q.position, k) == keep_is_inverted)
      result = fill;
    if (bias.data)
      result = biased(result, wide(bias.at(q.batch, q.head, q.position, k)));
    return result;
  }

  // `weight` is the sum of e to the score less `peak`.
  __device__ Share share(int head, float peak, float weight) const {
    if (sinks)
      weight += expf(wide(sinks[head]) - finite_peak(peak));
    if (weight == 0)
      return {keys && undefined == Undefined::STAYS_NAN ? infinity() : 0};
    const bool is_dropped = undefined == Undefined::ALWAYS_ZERO;
    return {is_dropped && weight != weight ? 0 : 1 / weight};
  }
};
