// What kernels need in order to link in a debug build of relocatable code: nvcc -G -rdc=true.
//
// There nvcc inlines only what it must, and compiles every other function with no limit on its registers. The link then
// fails if such a function uses more registers than the launch bounds of a kernel that calls it. In other builds these
// macros change nothing.
#pragma once

#if defined(__CUDA_ARCH__) && defined(__CUDACC_DEBUG__) && defined(__CUDACC_RDC__)
#define KERF_DETAIL_RELOCATABLE_DEBUG
#endif

// The second number of a kernel's launch bounds. With 1, a kernel of 256 threads allows a function all registers.
#ifdef KERF_DETAIL_RELOCATABLE_DEBUG
#define KERF_DETAIL_RESIDENT_BLOCKS(...) 1
#else
#define KERF_DETAIL_RESIDENT_BLOCKS(...) (__VA_ARGS__)
#endif

// Goes after the parameters of a long lambda that a block of 1,024 threads may call, where a thread has 64 registers.
#if defined(KERF_DETAIL_RELOCATABLE_DEBUG) && defined(__GNUC__)
#define KERF_DETAIL_LONG_LAMBDA __attribute__((always_inline))
#else
#define KERF_DETAIL_LONG_LAMBDA
#endif
