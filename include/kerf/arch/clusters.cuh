// Clusters: blocks that run at the same time and can read each other's shared memory.
#pragma once

#include <kerf/arch/compiler.cuh>

namespace kerf::detail {

/// A kernel whose `ptxVersion` is lower must not make the calls below.
inline constexpr int first_ptx_with_clusters = 90;

/// The first half of a barrier for a whole cluster. `Publishes` makes this thread's writes visible beyond it.
template <bool Publishes>
KERF_DETAIL_DEVICE void cluster_arrive() {
#ifdef KERF_EMULATOR
  kerf_emulator::cluster_arrive(Publishes);
#elif defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
  if constexpr (Publishes) {  // NOLINT(bugprone-branch-clone): the check cannot read assembly
    asm volatile("barrier.cluster.arrive;" : : : "memory");
  } else {
    asm volatile("barrier.cluster.arrive.relaxed;" : : : "memory");
  }
#endif
}

/// The same, which publishes only this thread's writes to its own block's shared memory. That spares a fence that waits
/// for L2, where the compiler has the instruction.
KERF_DETAIL_DEVICE void cluster_arrive_with_shared() {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900 && defined(__CUDACC_VER_MAJOR__) && __CUDACC_VER_MAJOR__ >= 13
  asm volatile("fence.release.sync_restrict::shared::cta.cluster;" : : : "memory");
  detail::cluster_arrive<false>();
#else
  detail::cluster_arrive<true>();
#endif
}

KERF_DETAIL_DEVICE void cluster_wait() {
#ifdef KERF_EMULATOR
  kerf_emulator::cluster_wait();
#elif defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
  asm volatile("barrier.cluster.wait;" : : : "memory");
#else
  __trap();
#endif
}

/// The blocks in this one's cluster. That is 1 in a launch without clusters, and on a chip without them.
KERF_DETAIL_DEVICE unsigned cluster_size() {
  unsigned blocks = 1;
#ifdef KERF_EMULATOR
  blocks = kerf_emulator::cluster_size();
#elif defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
  asm("mov.u32 %0, %%cluster_nctarank;" : "=r"(blocks));
#endif
  return blocks;
}

/// The same place in the shared memory of another block of this cluster.
template <class T>
KERF_DETAIL_DEVICE T* in_cluster_block(T* shared, [[maybe_unused]] unsigned block) {
#ifdef KERF_EMULATOR
  shared = static_cast<T*>(kerf_emulator::in_cluster_block(shared, block));
#elif defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
  asm("mapa.u64 %0, %0, %1;" : "+l"(shared) : "r"(block));
#endif
  return shared;
}

}  // namespace kerf::detail
