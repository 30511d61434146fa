// Rotary embedding, `Lanes` adjacent elements at a time.
#pragma once

#include "attention.cuh"

template <int Lanes> struct Angles {
  float cos[Lanes], sin[Lanes];
};

// Tables of [positions, half]. They turn the first 2 * half elements of a head.
// `Lanes` divides `half`.
template <class T> struct Rotation {
  const T *cos, *sin;
  Index positions, half; // with a half of 0, it turns nothing
  bool is_interleaved;
  Fault fault;

  // The position, or with the fault raised, -1.
  __device__ Index checked(Index position) const {
    if (!half || (0 <= position && position < positions))
      return position;
    fault.raise();
    return -1;
  }

  // For the elements from `first` on.
  template <int Lanes>
  __device__ Angles<Lanes> angles(Index position, int first) const {
    Angles<Lanes> result = {};
    if (first >= 2 * half || position < 0)
      return result;
    const Index row = position * half;
    if (is_interleaved)
      read<Lanes, (Lanes + 1) / 2>(result, row + first / 2);
    else
      read<Lanes, Lanes>(result, row + (first < half ? first : first - half));
    return result;
  }

  template <int Lanes>
  __device__ Pack<T, Lanes> turned(const T *head, int first,
                                   const Angles<Lanes> &by) const {
    const Pack<T, Lanes> own = load_pack<Lanes>(head + first);
    if (first >= 2 * half)
      return own;
    const bool is_within = is_interleaved && Lanes > 1;
    const bool is_second = is_interleaved ? first % 2 : first >= half;
    const int distance = is_interleaved ? 1 : half;
    const int partner = is_second ? first - distance : first + distance;
    const Pack<T, Lanes> other =
        is_within ? own : load_pack<Lanes>(head + partner);
    Pack<T, Lanes> result;
    UNROLLED for (int i = 0; i < Lanes; ++i) {
      const T across = is_within ? own.lanes[(i ^ 1) % Lanes] : other.lanes[i];
      const float sign = (is_within ? i % 2 : is_second) ? 1 : -1;
      result.lanes[i] = as<T>(wide(own.lanes[i]) * by.cos[i] +
                              sign * wide(across) * by.sin[i]);
    }
    return result;
  }

  template <int Lanes, int Count>
  __device__ void read(Angles<Lanes> &result, Index at) const {
    const Pack<T, Count> c = load_pack<Count>(cos + at);
    const Pack<T, Count> s = load_pack<Count>(sin + at);
    UNROLLED for (int i = 0; i < Lanes; ++i) {
      result.cos[i] = wide(c.lanes[i * Count / Lanes]);
      result.sin[i] = wide(s.lanes[i * Count / Lanes]);
    }
  }
};

// One pack of a tensor of heads.
struct Place {
  Index batch, head, position;
  int first;
};

// Counts a tensor's packs, those of one position together.
template <int Lanes> struct Packs {
  Index batches, heads, positions, size;

  __device__ Index count() const {
    return batches * heads * positions * (size / Lanes);
  }

  __device__ Place operator[](Index i) const {
    return count() >> 32 ? divided<Index>(i) : divided<unsigned>(i);
  }

  // Division in 64 bits is several times slower.
  template <class I> __device__ Place divided(I i) const {
    const I across = size / Lanes, row = i / across, token = row / I(heads);
    const I batch = token / I(positions);
    return {batch, row - token * I(heads), token - batch * I(positions),
            int(i - row * across) * Lanes};
  }
};

template <class T> struct Rotate {
  Heads<const T> input;
  Heads<T> output;
  Heads<const Index> position_ids; // may be null
  Rotation<T> rotation;
  Index batches, heads, length, size;
  Index batch_step, token_step; // added to the ids
};

template <class T, int Lanes> __device__ void rotate(Rotate<T> a) {
  const Packs<Lanes> packs{a.batches, a.heads, a.length, a.size};
  for (Index i : thread_items(packs.count())) {
    const auto [b, h, p, first] = packs[i];
    const Index id = a.position_ids.data ? *a.position_ids.row(b, 0, p) : 0;
    const Index position =
        a.rotation.checked(id + b * a.batch_step + p * a.token_step);
    const auto angles = a.rotation.template angles<Lanes>(position, first);
    store_pack(a.output.row(b, h, p) + first,
               a.rotation.turned(a.input.row(b, h, p), first, angles));
  }
}
