// Launches without kerf, for the tests of the emulator and of the test support.
#pragma once

#include <cuda_runtime.h>

#include <cstddef>

namespace test {

struct launch_status {
  cudaError_t code;

  [[nodiscard]] bool ok() const { return code == cudaSuccess; }
  [[nodiscard]] const char* message() const { return cudaGetErrorString(code); }
};

template <class Kernel, class... Arguments>
launch_status launch(Kernel* kernel, dim3 grid, dim3 block, std::size_t shared_bytes, Arguments... arguments) {
  cudaLaunchConfig_t config{};
  config.gridDim = grid;
  config.blockDim = block;
  config.dynamicSmemBytes = shared_bytes;
  return launch_status{cudaLaunchKernelEx(&config, kernel, arguments...)};
}

template <class Kernel, class... Arguments>
launch_status launch_clusters(Kernel* kernel, dim3 grid, dim3 cluster, dim3 block, std::size_t shared_bytes,
                              Arguments... arguments) {
  cudaLaunchAttribute attribute{};
  attribute.id = cudaLaunchAttributeClusterDimension;
  attribute.val.clusterDim = {cluster.x, cluster.y, cluster.z};
  const cudaLaunchConfig_t config{grid, block, shared_bytes, nullptr, &attribute, 1};
  return launch_status{cudaLaunchKernelEx(&config, kernel, arguments...)};
}

}  // namespace test
