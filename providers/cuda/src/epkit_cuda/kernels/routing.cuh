// Each token's choice of experts, and the choices gathered by expert into
// tiles. A choice is numbered token * chosen + rank.
#pragma once

#include "threads.cuh"

struct RoutingForm {
  int experts, chosen; // no more are chosen than a warp has lanes
  bool normalizes;
};

template <class T> struct Routing {
  const T *logits, *given_shares; // [tokens, experts]; the second may be null
  int *choices;                   // [tokens, chosen]: the experts
  float *shares;                  // [tokens, chosen]
  Index tokens;
};

// Choices of one expert, which are members[first] and those after it.
struct alignas(16) ExpertTile {
  int expert, first, count;
};

// It sorts as the logit does, with NaN last. Of equals, the later expert wins.
__device__ inline Index sorting_key(float logit, int expert) {
  const int bits = logit != logit ? 0x7fffffff : __float_as_uint(logit + 0.f);
  return (bits < 0 ? bits ^ 0x7fffffff : bits) * (1ll << 32) + expert;
}

// By a whole warp, whose lane r comes to hold the choice of rank r.
template <RoutingForm F, class T>
__device__ void route_token(const Routing<T> &a, Index token) {
  constexpr int EACH = (F.experts + WARP - 1) / WARP;
  const T *const row = a.logits + token * F.experts;
  float logits[EACH], peak = -infinity(), total = 0;
  UNROLLED for (int i = 0; i < EACH; ++i) {
    const int expert = i * WARP + lane();
    logits[i] = expert < F.experts ? wide(row[expert]) : -infinity();
    peak = larger(peak, logits[i]);
  }
  peak = across_warp<Maximum>(peak);
  UNROLLED for (int i = 0; i < EACH; ++i)
    total += expf(logits[i] - peak);
  total = across_warp<Sum>(total);

  Index taken = Minimum::start<Index>();
  int own = 0;
  for (int rank = 0; rank < F.chosen; ++rank) {
    Index best = Maximum::start<Index>();
    UNROLLED for (int i = 0; i < EACH; ++i) {
      const int expert = i * WARP + lane();
      const Index key = sorting_key(logits[i], expert);
      best = expert < F.experts && key < taken ? larger(best, key) : best;
    }
    taken = across_warp<Maximum>(best);
    own = lane() == rank ? int(taken) : own;
  }

  float share = a.given_shares ? wide(a.given_shares[token * F.experts + own])
                               : expf(wide(row[own]) - peak) / total;
  if (F.normalizes) {
    const float sum = across_warp<Sum>(lane() < F.chosen ? share : 0);
    share /= sum == 0 ? 1 : sum;
  }
  if (lane() < F.chosen) {
    a.choices[token * F.chosen + lane()] = own;
    a.shares[token * F.chosen + lane()] = share;
  }
}

template <RoutingForm F, class T> __device__ void route(Routing<T> a) {
  for (Index thread : thread_items(a.tokens * WARP))
    route_token<F>(a, thread / WARP);
}

struct Tiling {
  int *members; // [experts, tokens], of which only the first of a row are used
  int *tiles;   // an ExpertTile each; those that are left over get no choices
  Index most_tiles, tile_size;
  Index routes; // whether this kernel must do so first, as for a few tokens
};

// By one block. The order within a tile, and of the tiles, varies from run to
// run, but no product depends on where its choice stands.
template <RoutingForm F, class T>
__device__ void gather_choices(Routing<T> a, Tiling b) {
  constexpr int AT_ONCE = 8; // loads in flight
  __shared__ int counts[F.experts], tiles_made;
  let_next_kernel_start();
  for (Index expert : items_in_block(F.experts))
    counts[expert] = 0;
  if (threadIdx.x == 0)
    tiles_made = 0;
  wait_for_earlier_kernels();
  if (b.routes)
    for (Index thread : items_in_block(a.tokens * WARP))
      route_token<F>(a, thread / WARP);
  __syncthreads();

  const int choices = a.tokens * F.chosen, threads = blockDim.x;
  for (int first = threadIdx.x; first < choices; first += AT_ONCE * threads) {
    int experts[AT_ONCE];
    UNROLLED for (int i = 0; i < AT_ONCE; ++i)
      experts[i] = a.choices[min(first + i * threads, choices - 1)];
    UNROLLED for (int i = 0; i < AT_ONCE; ++i)
      if (const int choice = first + i * threads; choice < choices)
        b.members[experts[i] * a.tokens + atomicAdd(counts + experts[i], 1)] =
            choice;
  }
  __syncthreads();

  ExpertTile *const tiles = reinterpret_cast<ExpertTile *>(b.tiles);
  for (int expert = threadIdx.x; expert < F.experts; expert += threads) {
    const int count = counts[expert], size = b.tile_size;
    int tile = atomicAdd(&tiles_made, (count + size - 1) / size);
    for (int done = 0; done < count; done += size)
      tiles[tile++] = {expert, int(expert * a.tokens + done),
                       min(size, count - done)};
  }
  __syncthreads();
  for (Index tile = tiles_made + threadIdx.x; tile < b.most_tiles;
       tile += threads)
    tiles[tile] = {};
}
