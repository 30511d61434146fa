// How numbers lie in memory and in registers.
#pragma once

#define UNROLLED _Pragma("unroll")

using Index = long long;

struct Half {
  unsigned short bits;
};

struct BFloat {
  unsigned short bits;
};

template <class A, class B> constexpr bool IS_SAME = false;
template <class A> constexpr bool IS_SAME<A, A> = true;

// Adjacent elements that move in one instruction.
template <class T, int Lanes>
struct alignas(sizeof(T) * Lanes > 16 ? 16 : sizeof(T) * Lanes) Pack {
  T lanes[Lanes];
};

using Pair = unsigned;       // two 16-bit floats; the first is in the low bits
using Words = Pack<Pair, 4>; // the widest load, whatever it holds
