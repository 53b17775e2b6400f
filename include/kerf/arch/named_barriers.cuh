// Named barriers, at which some of the warps of a block wait for each other.
#pragma once

#include <kerf/arch/compiler.cuh>

namespace kerf::detail {

/// A block has this many. Number 0 is the one that __syncthreads uses.
inline constexpr int named_barriers = 16;

/// Waits until `threads` threads, a multiple of 32, have reached barrier `id`. Orders their memory accesses.
KERF_DETAIL_DEVICE void sync_named(int id, int threads) {
#ifdef KERF_EMULATOR
  kerf_emulator::named_barrier(id, threads, false);
#else
  asm volatile("barrier.sync %0, %1;" : : "r"(id), "r"(threads) : "memory");
#endif
}

/// The same, and gives how many of the threads set `flag`. All lanes of a warp make the same call, as for
/// __syncthreads_count. Without `aligned`, the assembler adds a second copy for divergent warps, which synccheck
/// reports.
KERF_DETAIL_DEVICE int count_named(int id, int threads, bool flag) {
#ifdef KERF_EMULATOR
  return kerf_emulator::named_barrier(id, threads, flag);
#else
  int count = 0;
  asm volatile("{.reg .pred p; setp.ne.s32 p, %3, 0; barrier.red.popc.aligned.u32 %0, %1, %2, p;}"
               : "=r"(count)
               : "r"(id), "r"(threads), "r"(flag ? 1 : 0)
               : "memory");
  return count;
#endif
}

}  // namespace kerf::detail
