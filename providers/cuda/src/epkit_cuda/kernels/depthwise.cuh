// Convolutions in which each channel has one filter of its own.
#pragma once

#include "source.cuh"

// A thread makes `run` adjacent pixels of a row.
struct DepthwiseForm {
  int channels, filter_height, filter_width, row_step, column_step, run;
};

// Images are [height, width, channels], with an even number of channels, and so
// are the filters. The scale, the bias and the residual may be null.
template <class T, class Bias> struct Depthwise {
  const T *input, *filters;
  const float *scale;
  const Bias *bias;
  const T *residual;
  T *output;
  Index images, height, width, pad_above, pad_left, rows, columns;
};

template <class T>
__device__ Pack<float, 2> load_two(const T *first, bool is_read = true) {
  if constexpr (IS_SAME<T, float>) {
    return is_read ? load_pack<2>(first) : Pack<float, 2>{};
  } else {
    const Pair pair = is_read ? *reinterpret_cast<const Pair *>(first) : 0;
    return {from_pair<T>(pair, 0), from_pair<T>(pair, 1)};
  }
}

// A thread has two channels, and adjacent threads have adjacent ones. It reads
// each row of its window once, and needs no shared memory. With the channels
// compiled in, the loads of a row differ only by constants.
template <class T, class Bias, DepthwiseForm F, class Activate>
__device__ void convolve_depthwise(Depthwise<T, Bias> a, Activate activate) {
  constexpr int SPAN = (F.run - 1) * F.column_step + F.filter_width;
  follow_earlier_kernels();
  const Axes<4> sizes = {a.images, a.rows, (a.columns + F.run - 1) / F.run,
                         F.channels / 2};
  const Index threads = Index(gridDim.x) * blockDim.x;
  const auto [image, row, run, pair] =
      locate<4>(thread_number(), threads, sizes).of;
  if (image >= a.images)
    return;
  const int channel = 2 * pair, first = run * F.run;
  const int top = row * F.row_step - a.pad_above;
  const int left = first * F.column_step - a.pad_left;
  const Index pitch = a.width * F.channels;
  const T *corner = a.input + (image * a.height + top) * pitch +
                    Index(left) * F.channels + channel;

  float sums[F.run][2] = {};
  UNROLLED for (int y = 0; y < F.filter_height; ++y) {
    Pack<float, 2> line[SPAN];
    UNROLLED for (int x = 0; x < SPAN; ++x)
      line[x] = load_two(corner + y * pitch + x * F.channels,
                         unsigned(top + y) < unsigned(a.height) &&
                             unsigned(left + x) < unsigned(a.width));
    UNROLLED for (int x = 0; x < F.filter_width; ++x) {
      const auto weight =
          load_two(a.filters + channel + (y * F.filter_width + x) * F.channels);
      UNROLLED for (int c = 0; c < F.run; ++c)
        UNROLLED for (int e = 0; e < 2; ++e)
          sums[c][e] += line[c * F.column_step + x].lanes[e] * weight.lanes[e];
    }
  }

  const Index start =
      ((image * a.rows + row) * a.columns + first) * F.channels + channel;
  const int count = a.columns - first;
  const auto scale = load_two(a.scale + channel, a.scale);
  const auto bias = load_two(a.bias + channel, a.bias);
  UNROLLED for (int c = 0; c < F.run; ++c) {
    const auto residual =
        load_two(a.residual + start + c * F.channels, a.residual && c < count);
    UNROLLED for (int e = 0; e < 2; ++e) {
      float x = a.scale ? sums[c][e] * scale.lanes[e] : sums[c][e];
      x += bias.lanes[e];
      sums[c][e] = activate(a.residual ? x + residual.lanes[e] : x);
    }
  }
  UNROLLED for (int c = 0; c < F.run; ++c)
    if (c < count)
      store_two(a.output + start + c * F.channels, sums[c][0], sums[c][1]);
}
