// The macros and constants that depend on the compiler or the chip. All other headers begin with this one.
#pragma once

#include <cuda/std/cstddef>
#include <cuda/std/cstdint>

#ifndef __CUDACC_RTC__
#include <vector_types.h>  // gives a host compiler __host__, __device__ and uint4

#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#endif

// CUDA 12 compiles for sm_52 unless it is told otherwise.
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 750
#error "kerf: the GPU architecture must be sm_75 or later; pass -arch=native, or set CMAKE_CUDA_ARCHITECTURES"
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
#define KERF_DETAIL_PRAGMA(text) _Pragma(#text)
// Clang warns if the argument begins with a parenthesis.
#define KERF_DETAIL_UNROLL_IF(condition, count) KERF_DETAIL_PRAGMA(unroll 1 * ((condition) ? (count) : 1))
#else
#define KERF_DETAIL_UNROLL
#define KERF_DETAIL_NO_UNROLL
#define KERF_DETAIL_UNROLL_IF(condition, count)
#endif

// For a loop that can be unrolled only for some callers, wholly or `count` times. Clang would warn about the others.
#if defined(__NVCC__) || defined(__CUDACC_RTC__)
#define KERF_DETAIL_TRY_UNROLL KERF_DETAIL_UNROLL
#define KERF_DETAIL_TRY_UNROLL_BY(count) KERF_DETAIL_UNROLL_IF(true, count)
#else
#define KERF_DETAIL_TRY_UNROLL
#define KERF_DETAIL_TRY_UNROLL_BY(count)
#endif

// For a loop over `count` words. Unrolled, an item of kilobytes would take minutes to compile.
#define KERF_DETAIL_UNROLL_WORDS(count) KERF_DETAIL_UNROLL_IF((count) <= 64, count)

// Goes before a host and device template that may be given a host-only type, such as a vector. In device code nvcc
// then drops such a call without a word, so what leads there must have refused the type.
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

// A member for host code, in a class that NVRTC reads too. NVRTC refuses host functions, even unused ones.
#ifdef __CUDACC_RTC__
#define KERF_DETAIL_HOST __device__
#else
#define KERF_DETAIL_HOST
#endif

// A long and rare path, which must not be copied into every unrolled use.
#ifdef __CUDA_ARCH__
#define KERF_DETAIL_RARE __host__ __device__ __noinline__
#else
#define KERF_DETAIL_RARE __host__ __device__
#endif

namespace kerf::detail {

using cuda::std::size_t;

inline constexpr int warp_size = 32;
inline constexpr int max_block_size = 1024;
inline constexpr unsigned all_lanes = 0xffffffffU;

/// The threads that a multiprocessor is sure to hold. Launch bounds that ask for more cause a warning.
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 800
inline constexpr int resident_threads = 1024;
#else
inline constexpr int resident_threads = 1536;
#endif

}  // namespace kerf::detail
