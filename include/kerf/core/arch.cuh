// What depends on the compiler or the chip: the one home of inline PTX and of __CUDA_ARCH__ tests.
#pragma once

#include <cuda/std/cstddef>
#include <cuda/std/cstdint>

#ifndef __CUDACC_RTC__
#include <vector_types.h>  // gives a host compiler __host__, __device__ and uint4

#include <cstdio>
#include <cstdlib>
#include <cstring>
#endif

// Whether kernels can be compiled here. A host compiler sees only the layouts and the binners.
#if defined(__CUDACC__) || defined(KERF_EMULATOR)
#define KERF_DETAIL_KERNELS
#endif

// A constant that device code may bind a reference to.
#ifdef __CUDA_ARCH__
#define KERF_DETAIL_CONSTANT __device__ constexpr
#else
#define KERF_DETAIL_CONSTANT inline constexpr
#endif

#ifdef __CUDA_ARCH__
#define KERF_DETAIL_UNROLL _Pragma("unroll")
#define KERF_DETAIL_NO_UNROLL _Pragma("unroll 1")
#else
#define KERF_DETAIL_UNROLL
#define KERF_DETAIL_NO_UNROLL
#endif

// Goes before a host and device template that may be given a host-only type, such as a vector.
#if defined(__NVCC__) && !defined(__CUDACC_RTC__)
#define KERF_DETAIL_EITHER_SIDE _Pragma("nv_exec_check_disable")
#else
#define KERF_DETAIL_EITHER_SIDE
#endif

// A piece of a collective. Inlining keeps items in registers and lets the compiler see that a pointer is shared.
#ifdef KERF_EMULATOR
#define KERF_DETAIL_DEVICE inline
#else
#define KERF_DETAIL_DEVICE __device__ __forceinline__
#endif

namespace kerf::detail {

using cuda::std::size_t;

inline constexpr int warp_size = 32;
inline constexpr int max_block_size = 1024;
inline constexpr unsigned all_lanes = 0xffffffffU;

/// Ends the kernel, or on the host the process.
[[noreturn]] __host__ __device__ inline void trap() {
#ifdef __CUDA_ARCH__
  __trap();
  __builtin_unreachable();
#else
#ifdef KERF_EMULATOR
  if (kerf_emulator::in_kernel()) __trap();
#endif
  std::abort();
#endif
}

/// Prints one line, whose format takes up to two `long long`, and traps.
[[noreturn]] __host__ __device__ inline void report_and_trap(const char* format, long long first, long long second) {
#ifdef __CUDA_ARCH__
  // One thread reports. The others wait for its trap, because theirs could cut the line short.
  static int reporting = 0;
  while (atomicExch(&reporting, 1) != 0) __nanosleep(1000);
  printf(format, first, second);
#else
  std::printf(format, first, second);
  std::fflush(stdout);
#endif
  trap();
}

#ifndef KERF_DETAIL_KERNELS

cuda::std::byte* dynamic_shared();
unsigned dynamic_shared_size();

#else

/// The start of the kernel's dynamic shared memory. Asking for more than 16 here would pad every kernel in the file.
KERF_DETAIL_DEVICE cuda::std::byte* dynamic_shared() {
#ifdef KERF_EMULATOR
  return reinterpret_cast<cuda::std::byte*>(kerf_emulator::dynamic_shared());
#else
  extern __shared__ uint4 kerf_dynamic_shared[];
  return reinterpret_cast<cuda::std::byte*>(kerf_dynamic_shared);
#endif
}

/// The bytes of dynamic shared memory that the kernel was launched with.
KERF_DETAIL_DEVICE unsigned dynamic_shared_size() {
#ifdef KERF_EMULATOR
  return kerf_emulator::dynamic_shared_size();
#else
  unsigned bytes = 0;
  asm("mov.u32 %0, %%dynamic_smem_size;" : "=r"(bytes));
  return bytes;
#endif
}

/// The sum of `x` over the first `lanes` lanes of the warp, which are all that it has.
KERF_DETAIL_DEVICE unsigned warp_sum(unsigned x, [[maybe_unused]] int lane, [[maybe_unused]] int lanes) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  return __reduce_add_sync(all_lanes, x);
#else
  KERF_DETAIL_UNROLL
  for (int distance = 1; distance < warp_size; distance *= 2) {
    const unsigned earlier = __shfl_up_sync(all_lanes, x, static_cast<unsigned>(distance));
    if (lane >= distance) x += earlier;
  }
  return __shfl_sync(all_lanes, x, lanes - 1);
#endif
}

#endif

}  // namespace kerf::detail
