// Softmax and the norms, along the last axis of a source.
#pragma once

#include "source.cuh"

// So many threads share a row: a part of a warp, or else a whole block. Each
// keeps `packs` in its registers. With 0, it reads them again at each use.
struct RowForm {
  int threads, packs, lanes;
};

template <class T, int Rank> struct Rows {
  T *output;
  Axes<Rank> sizes;
  Index count;
};

// A thread's share of a row. Spare threads read the last row or pack again, so
// that no load waits behind a branch.
template <RowForm F> class RowShare {
  Index row, width;
  bool is_spare;

  __device__ Index column(Index i) const {
    return F.lanes * (threadIdx.x % F.threads + F.threads * i);
  }

public:
  __device__ RowShare(Index rows, Index width) : width(width) {
    const Index wanted =
        F.threads > WARP ? Index(blockIdx.x) : thread_number() / F.threads;
    row = min(wanted, rows - 1), is_spare = wanted >= rows;
  }

  // Calls visit(i) for each of this thread's packs.
  template <class Visit> __device__ void each(Visit visit) const {
    if constexpr (F.packs) {
      UNROLLED for (int i = 0; i < F.packs; ++i)
        if (column(i) < width)
          visit(i);
    } else {
      for (Index i = 0; column(i) < width; ++i)
        visit(i);
    }
  }

  // A function from i to load(the column of pack i).
  template <class Load> __device__ auto kept(Load load) const {
    if constexpr (F.packs) {
      decltype(load(0)) packs[F.packs];
      UNROLLED for (int i = 0; i < F.packs; ++i)
        packs[i] = load(min(column(i), width - F.lanes));
      return [=](int i) { return packs[i]; };
    } else {
      return [=, this](Index i) { return load(column(i)); };
    }
  }

  // The same for this row of a source, as floats.
  template <class T, int Rank, class Source>
  __device__ auto kept(const Rows<T, Rank> &a, const Source &source) const {
    const Axes<Rank> place = locate<Rank - 1>(row, a.count, a.sizes);
    return kept([=](Index column) {
      return converted<float>(source(place.with_last(column)));
    });
  }

  // Over the whole row. Each call in a kernel needs a turn of its own.
  template <int Turn, class Row, class Function>
  __device__ float sum(const Row &x, Function f) const {
    float total = 0;
    each([&](auto i) {
      UNROLLED for (float element : x(i).lanes)
        total += f(element);
    });
    if constexpr (F.threads <= WARP) {
      return lane_sum<1, F.threads>(total);
    } else {
      __shared__ float cells[F.threads / WARP];
      return block_sum<F.threads / WARP>(total, cells);
    }
  }

  // It passes over a NaN.
  template <class Row> __device__ float peak(const Row &x) const {
    float most = -infinity();
    each([&](auto i) {
      UNROLLED for (float element : x(i).lanes)
        most = fmaxf(most, element);
    });
    if constexpr (F.threads <= WARP)
      return lane_max<1, F.threads>(most);
    else
      return across_block<Maximum>(most);
  }

  template <class T>
  __device__ void store(T *rows, Index i, Pack<float, F.lanes> x) const {
    if (!is_spare)
      store_pack(rows + row * width + column(i), converted<T>(x));
  }
};

template <class T, int Rank, RowForm F, bool Logarithm, class Source>
__device__ void softmax(Rows<T, Rank> a, Source source) {
  follow_earlier_kernels();
  const RowShare<F> share(a.count, a.sizes.of[Rank - 1]);
  const auto x = share.kept(a, source);
  const float peak = share.peak(x);

  // The peak's weight of 1 is summed apart, where it cannot swallow the small
  // ones.
  const float peaks =
      share.template sum<0>(x, [&](float x) { return x - peak == 0; });
  const float others = share.template sum<1>(
      x, [&](float x) { return x - peak == 0 ? 0 : expf(x - peak); });
  const float excess = others + (peaks - 1);

  const float term = Logarithm ? log1pf(excess) : 1 / (1 + excess);
  share.each([&](auto i) {
    auto y = x(i);
    UNROLLED for (float &e : y.lanes)
      e = Logarithm ? e - peak - term : expf(e - peak) * term;
    share.store(a.output, i, y);
  });
}

struct NormForm {
  bool centres, scales, shifts;
};

// `total` gets the source's own rows. It may be null.
template <class T, class Weight> struct Norm {
  const Weight *scale, *bias;
  T *total;
  float epsilon;
};

template <class T, int Rank, RowForm F, NormForm N, class Weight, class Source>
__device__ void normalize(Rows<T, Rank> a, Source source,
                          Norm<T, Weight> norm) {
  follow_earlier_kernels();
  const Index width = a.sizes.of[Rank - 1];
  const RowShare<F> share(a.count, width);
  const auto weights = [&](const Weight *row, bool exists) {
    return share.kept([=](Index column) {
      return exists ? load_pack<F.lanes>(row + column)
                    : Pack<Weight, F.lanes>{};
    });
  };
  const auto scales = weights(norm.scale, N.scales);
  const auto biases = weights(norm.bias, N.shifts);
  const auto x = share.kept(a, source);

  float mean = 0;
  if constexpr (N.centres)
    mean = share.template sum<0>(x, [](float x) { return x; }) / width;
  const float squares = share.template sum<1>(
      x, [&](float x) { return (x - mean) * (x - mean); });
  const float factor = rsqrtf(squares / width + norm.epsilon);

  share.each([&](auto i) {
    auto y = x(i);
    const auto scale = scales(i), bias = biases(i);
    if (norm.total)
      share.store(norm.total, i, y);
    UNROLLED for (int e = 0; e < F.lanes; ++e) {
      y.lanes[e] = (y.lanes[e] - mean) * factor;
      if constexpr (N.scales)
        y.lanes[e] *= wide(scale.lanes[e]);
      if constexpr (N.shifts)
        y.lanes[e] += wide(bias.lanes[e]);
    }
    share.store(a.output, i, y);
  });
}
