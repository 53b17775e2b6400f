// Floating-point operations that give the same result with and without fast math.
#pragma once

#include <kerf/arch/compiler.cuh>

namespace kerf::detail {

/// Whether floating-point operations stay in the order written, and NaN compares as it should. nvcc's --use_fast_math
/// keeps both; the -ffast-math of g++ and clang does not.
#if (defined(__FAST_MATH__) || defined(_M_FP_FAST)) && !(defined(__NVCC__) && defined(__CUDA_ARCH__))
inline constexpr bool floats_keep_order = false;
#else
inline constexpr bool floats_keep_order = true;
#endif

/// `x` as a double. Under --use_fast_math a plain conversion would take a subnormal float as zero.
__host__ __device__ inline double float_to_double(float x) {
#ifdef __CUDA_ARCH__
  double wide = 0;
  asm("cvt.f64.f32 %0, %1;" : "=d"(wide) : "f"(x));
  return wide;
#else
  return static_cast<double>(x);
#endif
}

/// `a * b + c`, rounded once. It too keeps subnormals under --use_fast_math.
__host__ __device__ inline float fused(float a, float b, float c) {
#ifdef __CUDA_ARCH__
  float result = 0;
  asm("fma.rn.f32 %0, %1, %2, %3;" : "=f"(result) : "f"(a), "f"(b), "f"(c));
  return result;
#else
  return fmaf(a, b, c);
#endif
}

__host__ __device__ inline double fused(double a, double b, double c) { return fma(a, b, c); }

/// The bits of `x`, where -0 has those of +0, and every NaN has 0x7fffffff. On a GPU, adding +0 does both.
KERF_DETAIL_DEVICE unsigned canonical_bits(float x) {
  unsigned bits = 0;
#ifdef __CUDA_ARCH__
  asm("{.reg .f32 sum; add.rn.f32 sum, %1, 0f00000000; mov.b32 %0, sum;}" : "=r"(bits) : "f"(x));
  return bits;
#else
  memcpy(&bits, &x, sizeof bits);
  const unsigned magnitude = bits & 0x7fffffffU;
  if (magnitude > 0x7f800000U) return 0x7fffffffU;
  return magnitude == 0 ? 0 : bits;
#endif
}

/// `a <= b`. It too keeps subnormals under --use_fast_math.
__host__ __device__ inline bool float_at_most(float a, float b) {
#ifdef __CUDA_ARCH__
  int holds = 0;
  asm("{.reg .pred p; setp.le.f32 p, %1, %2; selp.s32 %0, 1, 0, p;}" : "=r"(holds) : "f"(a), "f"(b));
  return holds != 0;
#else
  return a <= b;
#endif
}

/// The same for `a < b`.
__host__ __device__ inline bool float_below(float a, float b) {
#ifdef __CUDA_ARCH__
  int holds = 0;
  asm("{.reg .pred p; setp.lt.f32 p, %1, %2; selp.s32 %0, 1, 0, p;}" : "=r"(holds) : "f"(a), "f"(b));
  return holds != 0;
#else
  return a < b;
#endif
}

}  // namespace kerf::detail
