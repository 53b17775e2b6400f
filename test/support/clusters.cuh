// Kernels that run as one cluster, or as one block on a card that has no clusters.
#pragma once

#include <kerf/device/launch.cuh>

#include "support/cooperative.cuh"
#include "support/support.cuh"

namespace test {

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 900
__device__ inline unsigned rank_in_cluster() { return 0; }
__device__ inline void sync_cluster() { __syncthreads(); }
#else
__device__ inline unsigned rank_in_cluster() { return cooperative_groups::this_cluster().block_rank(); }
__device__ inline void sync_cluster() { cooperative_groups::this_cluster().sync(); }
#endif

/// Whether the card has clusters, and runs code of this kernel that was compiled for them.
template <class Kernel>
bool has_clusters(Kernel* kernel) {
  int supported = 0;
  cudaFuncAttributes compiled{};
  REQUIRE(cudaDeviceGetAttribute(&supported, cudaDevAttrClusterLaunch, 0) == cudaSuccess);
  REQUIRE(cudaFuncGetAttributes(&compiled, kernel) == cudaSuccess);
  return supported != 0 && compiled.ptxVersion >= 90;
}

template <class Kernel, class Layout, class... Arguments>
kerf::status launch_cluster(Kernel* kernel, unsigned blocks, unsigned threads, const Layout& layout,
                            Arguments... arguments) {
  cudaLaunchAttribute cluster{};
  cluster.id = cudaLaunchAttributeClusterDimension;
  cluster.val.clusterDim = {blocks, 1, 1};
  const cudaLaunchConfig_t config = {blocks, threads, 0, nullptr, &cluster, blocks > 1 ? 1U : 0U};
  return kerf::launch(kernel, config, layout, arguments...);
}

}  // namespace test
