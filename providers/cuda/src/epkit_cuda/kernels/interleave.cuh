// Images of a few channels, as tensor cores want them.
#pragma once

#include "threads.cuh"

// From [images, Channels, pixels] with any strides, to dense [images, pixels,
// Lanes], in which the spare lanes are 0.
template <class T> struct Interleave {
  const T *input;
  T *output;
  Index count, pixels, image_stride, channel_stride, pixel_stride;
};

template <class T, int Channels, int Lanes>
__device__ void interleave(Interleave<T> a) {
  follow_earlier_kernels();
  const Index i = thread_number();
  if (i >= a.count)
    return;
  const Index image = i / a.pixels, pixel = i - image * a.pixels;
  const T *first = a.input + image * a.image_stride + pixel * a.pixel_stride;
  Pack<T, Lanes> channels = {};
  UNROLLED for (int c = 0; c < Channels; ++c)
    channels.lanes[c] = first[c * a.channel_stride];
  store_pack(a.output + i * Lanes, channels);
}
