// Ending a kernel, or the build, on misuse.
#pragma once

#include <kerf/arch/compiler.cuh>

namespace kerf::detail {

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

#if defined(__NVCC__) && !defined(__CUDACC_RTC__)
/// Defined nowhere. Its name is the error message.
extern "C" __device__ void kerf_in_a_kernel_pass_a_cuda_std_span_made_from_a_pointer_and_a_count();
#endif

/// Fails nvcc's build if device code is generated for it. Unlike a static_assert, it lets host code pass.
__host__ __device__ inline void refuse_range_in_kernel() {
#if defined(__NVCC__) && !defined(__CUDACC_RTC__) && defined(__CUDA_ARCH__)
  kerf_in_a_kernel_pass_a_cuda_std_span_made_from_a_pointer_and_a_count();
#endif
}

/// Prints one line, whose format takes up to two values, and traps.
template <class First>
[[noreturn]] __host__ __device__ void report_and_trap(const char* format, First first, long long second) {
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

}  // namespace kerf::detail
