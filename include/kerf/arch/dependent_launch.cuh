// Programmatic dependent launch, which lets a kernel start while the one before it in the stream is still running.
// runtime/launch_stream.cuh has the host's half.
#pragma once

#include <kerf/arch/compiler.cuh>

namespace kerf::detail {

/// In a kernel whose `ptxVersion` is lower, the calls below do nothing, even on a newer chip.
inline constexpr int first_ptx_with_dependent_launch = 90;

/// Waits until the previous kernel has ended and its writes are visible. In a plain launch, that is so from the start.
/// Each of kerf's kernels calls this before it touches global memory, and before it returns: the next kernel waits only
/// for this one, and relies on this one having waited. Only a histogram's `waits_late` reads anything before the wait.
KERF_DETAIL_DEVICE void await_previous_kernel() {
#ifdef KERF_EMULATOR
  kerf_emulator::await_previous_grid();
#elif defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" : : : "memory");
#endif
}

/// Lets a dependent kernel start once every block has called this or ended. It publishes nothing. Call it only after
/// `await_previous_kernel`, so that the next kernel can never overlap more than this one.
KERF_DETAIL_DEVICE void release_next_kernel() {
#ifdef KERF_EMULATOR
  kerf_emulator::release_next_grid();
#elif defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;" : : : "memory");
#endif
}

}  // namespace kerf::detail
