// The instructions that C cannot spell. With these, no kernel needs one of
// NVIDIA's headers. BFloat and TF32 need sm_80, and the rest sm_75.
// In the layouts below, a lane is (g, t) = (lane / 4, lane % 4).
#pragma once

#include "storage.cuh"

__device__ inline float half_bits_to_float(unsigned short bits) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}

__device__ inline unsigned short float_to_half_bits(float value) {
  unsigned short bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
}

template <class T> __device__ Pair to_pair(float first, float second) {
#if __CUDA_ARCH__ >= 800
  Pair pair;
  if constexpr (IS_SAME<T, Half>)
    asm("cvt.rn.f16x2.f32 %0, %2, %1;" : "=r"(pair) : "f"(first), "f"(second));
  else
    asm("cvt.rn.bf16x2.f32 %0, %2, %1;" : "=r"(pair) : "f"(first), "f"(second));
  return pair;
#else
  return float_to_half_bits(first) | Pair(float_to_half_bits(second)) << 16;
#endif
}

// Element `which` of the pair, 0 or 1.
template <class T> __device__ float from_pair(Pair pair, int which) {
  if constexpr (IS_SAME<T, Half>) {
    unsigned short first, second;
    asm("mov.b32 {%0, %1}, %2;" : "=h"(first), "=h"(second) : "r"(pair));
    return half_bits_to_float(which ? second : first);
  } else {
    return __uint_as_float(which ? pair & 0xffff0000u : pair << 16);
  }
}

// a * b + c in each half, rounded once.
template <class T> __device__ Pair fma_pairs(Pair a, Pair b, Pair c) {
  Pair y;
  if constexpr (IS_SAME<T, Half>)
    asm("fma.rn.f16x2 %0, %1, %2, %3;" : "=r"(y) : "r"(a), "r"(b), "r"(c));
  else
    asm("fma.rn.bf16x2 %0, %1, %2, %3;" : "=r"(y) : "r"(a), "r"(b), "r"(c));
  return y;
}

// The nearest number with 10 bits of fraction, as `multiply_add_tf32` takes it.
__device__ inline unsigned to_tf32(float x) {
  unsigned bits;
  asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(bits) : "f"(x));
  return bits;
}

// Unlike fmaxf, it keeps a NaN.
__device__ inline float larger(float a, float b) {
#if __CUDA_ARCH__ >= 800
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
#else
  return a > b || a != a ? a : b;
#endif
}

// a & b | c, in one instruction.
__device__ inline unsigned and_or(unsigned a, unsigned b, unsigned c) {
  unsigned y;
  asm("lop3.b32 %0, %1, %2, %3, 0xea;" : "=r"(y) : "r"(a), "r"(b), "r"(c));
  return y;
}

// 2 to the x, within 2 ulp. It gives 0 for minus infinity.
__device__ inline float exp2_fast(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

// 1 / x, within 1 ulp.
__device__ inline float reciprocal_fast(float x) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

// C[16][8] += A[16][16] B[16][8], by the whole warp. A lane holds:
//   a[0] = A[g][2t, 2t+1]   a[2] = A[g][2t+8, 2t+9]   a[1], a[3]: of row g+8
//   b0 = B[2t, 2t+1][g]     b1 = B[2t+8, 2t+9][g]
//   c[0], c[1] = C[g][2t, 2t+1]                       c[2], c[3]: of row g+8
template <class T>
__device__ void multiply_add(float (&c)[4], const Pair (&a)[4], Pair b0,
                             Pair b1) {
#if __CUDA_ARCH__ >= 800
  if constexpr (IS_SAME<T, Half>)
    asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
        "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
  else
    asm("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 "
        "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
#else
  UNROLLED for (int i = 0; i < 2; ++i)
    asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 "
        "{%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
        : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
        : "r"(a[2 * i]), "r"(a[2 * i + 1]), "r"(i ? b1 : b0));
#endif
}

// C[16][8] += A[16][8] B[8][8], with C as above. A lane holds:
//   a[0] = A[g][t]   a[2] = A[g][t+4]   a[1], a[3]: of row g+8
//   b0 = B[t][g]     b1 = B[t+4][g]
__device__ inline void multiply_add_tf32(float (&c)[4], const unsigned (&a)[4],
                                         unsigned b0, unsigned b1) {
  asm("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 "
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

__device__ inline unsigned shared_address(const void *pointer) {
  return static_cast<unsigned>(__cvta_generic_to_shared(pointer));
}

// Four 8x8 matrices of 16-bit elements from shared memory, by the whole warp.
// Lane 8i + r names row r of matrix i, aligned to 16 bytes. A lane gets
// m[i] = M_i[g][2t, 2t+1].
__device__ inline void load_matrices(Pair (&m)[4], const void *row) {
  asm volatile(
      "ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
      : "=r"(m[0]), "=r"(m[1]), "=r"(m[2]), "=r"(m[3])
      : "r"(shared_address(row))
      : "memory");
}

// The same, but a lane gets m[i] = M_i[2t, 2t+1][g].
__device__ inline void load_matrices_transposed(Pair (&m)[4], const void *row) {
  asm volatile(
      "ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
      : "=r"(m[0]), "=r"(m[1]), "=r"(m[2]), "=r"(m[3])
      : "r"(shared_address(row))
      : "memory");
}

// Starts to copy 16 aligned bytes to shared memory. Unless `is_read`, it writes
// zeros and reads nothing.
__device__ inline void start_copy(void *shared, const void *global,
                                  bool is_read) {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;"
               :
               : "r"(shared_address(shared)), "l"(global), "r"(is_read ? 16 : 0)
               : "memory");
#else
  *static_cast<Words *>(shared) =
      is_read ? *static_cast<const Words *>(global) : Words{};
#endif
}

// Waits for this thread's copies. Other threads see them only after a barrier.
__device__ inline void finish_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_all;" ::: "memory");
#endif
}

// 16 aligned bytes that are read once. The load is not marked read-only, since
// the compiler would then put it off past barriers, to save registers.
__device__ inline Words load_once(const void *global) {
  Words w;
  asm volatile(
      "ld.global.L1::no_allocate.L2::128B.v4.b32 {%0, %1, %2, %3}, [%4];"
      : "=r"(w.lanes[0]), "=r"(w.lanes[1]), "=r"(w.lanes[2]), "=r"(w.lanes[3])
      : "l"(global));
  return w;
}

// Programmatic dependent launch, from sm_90. Both do nothing in an ordinary
// launch. Once every block has called the first, the next kernel may start.
// Each thread of that one must call the second before it ends, writes anything,
// or reads what was written since the last ordinary launch began.
__device__ inline void let_next_kernel_start() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

__device__ inline void wait_for_earlier_kernels() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}
