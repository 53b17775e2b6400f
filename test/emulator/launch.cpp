// Kernel attributes, and the checks that the runtime makes before a launch.
#include <algorithm>
#include <map>
#include <optional>
#include <utility>

#include "block.h"
#include "runtime_state.h"

namespace kerf_emulator {
namespace {

std::size_t limit(cudaDeviceAttr attribute) { return static_cast<std::size_t>(device_attribute(attribute)); }

struct kernel_record {
  std::size_t static_bytes = 0;
  std::optional<std::size_t> opted_in_bytes;

  [[nodiscard]] std::size_t dynamic_limit() const {
    return opted_in_bytes.value_or(limit(cudaDevAttrMaxSharedMemoryPerBlock) - static_bytes);
  }
};

kernel_record& record_of(const void* kernel) {
  static std::map<const void*, kernel_record> records;
  return records[kernel];
}

/// As on the cards of today, dynamic shared memory follows a reserved KiB and the static shared memory. A card of a
/// later generation has the worst start for any alignment above 16.
std::size_t shared_start(const void* kernel) {
  if (device_attribute(cudaDevAttrComputeCapabilityMajor) > 12) return 16;
  return limit(cudaDevAttrReservedSharedMemoryPerBlock) + ((record_of(kernel).static_bytes + 15) / 16 * 16);
}

bool fits(dim3 extent, cudaDeviceAttr x, cudaDeviceAttr y, cudaDeviceAttr z) {
  return std::min({extent.x, extent.y, extent.z}) > 0 && extent.x <= limit(x) && extent.y <= limit(y) &&
         extent.z <= limit(z);
}

// The largest cluster that needs no opting in.
int cluster_limit = 8;

dim3 cluster_extent(const cudaLaunchConfig_t& config) {
  for (unsigned i = 0; i < config.numAttrs; ++i) {
    const cudaLaunchAttribute& attribute = config.attrs[i];
    if (attribute.id != cudaLaunchAttributeClusterDimension) continue;
    return {attribute.val.clusterDim.x, attribute.val.clusterDim.y, attribute.val.clusterDim.z};
  }
  return {};
}

bool valid_cluster(dim3 extent, dim3 blocks) {
  return volume(extent) >= 1 && volume(extent) <= static_cast<std::uint64_t>(std::max(cluster_limit, 1)) &&
         blocks.x % extent.x == 0 && blocks.y % extent.y == 0 && blocks.z % extent.z == 0;
}

int exchange_cluster_limit(int blocks) {
  const auto lock = lock_runtime();
  return std::exchange(cluster_limit, blocks);
}

}  // namespace

scoped_cluster_limit::scoped_cluster_limit(int blocks) : previous_(exchange_cluster_limit(blocks)) {}
scoped_cluster_limit::~scoped_cluster_limit() { exchange_cluster_limit(previous_); }

void declare_static_shared(const void* kernel, std::size_t bytes) {
  const auto lock = lock_runtime();
  record_of(kernel).static_bytes = bytes;
}

cudaError_t launch(const cudaLaunchConfig_t& config, const void* kernel, kernel_call call) {
  return runtime_call([&] {
    const dim3 threads = config.blockDim;
    if (kernel == nullptr) return cudaErrorInvalidDeviceFunction;
    if (!fits(config.gridDim, cudaDevAttrMaxGridDimX, cudaDevAttrMaxGridDimY, cudaDevAttrMaxGridDimZ) ||
        !fits(threads, cudaDevAttrMaxBlockDimX, cudaDevAttrMaxBlockDimY, cudaDevAttrMaxBlockDimZ) ||
        std::size_t{threads.x} * threads.y * threads.z > limit(cudaDevAttrMaxThreadsPerBlock)) {
      return cudaErrorInvalidConfiguration;
    }
    if (config.dynamicSmemBytes > record_of(kernel).dynamic_limit()) return cudaErrorInvalidValue;
    if (!valid_cluster(cluster_extent(config), config.gridDim)) return cudaErrorInvalidClusterSize;
    // A launch is asynchronous, so its caller learns of a trap only from a later call.
    if (!run_grid(config, cluster_extent(config), call, shared_start(kernel))) sticky_error() = cudaErrorLaunchFailure;
    return cudaSuccess;
  });
}

}  // namespace kerf_emulator

using kerf_emulator::device_attribute;
using kerf_emulator::limit;
using kerf_emulator::record_of;
using kerf_emulator::runtime_call;

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, const void* kernel) {
  return runtime_call([&] {
    if (kernel == nullptr) return cudaErrorInvalidDeviceFunction;
    *attributes = {};
    attributes->sharedSizeBytes = record_of(kernel).static_bytes;
    attributes->maxDynamicSharedSizeBytes = static_cast<int>(record_of(kernel).dynamic_limit());
    attributes->maxThreadsPerBlock = device_attribute(cudaDevAttrMaxThreadsPerBlock);
    attributes->binaryVersion = attributes->ptxVersion =
        10 * device_attribute(cudaDevAttrComputeCapabilityMajor) + device_attribute(cudaDevAttrComputeCapabilityMinor);
    return cudaSuccess;
  });
}

cudaError_t cudaFuncSetAttribute(const void* kernel, cudaFuncAttribute attribute, int value) {
  return runtime_call([&] {
    if (kernel == nullptr) return cudaErrorInvalidDeviceFunction;
    // The other attributes are hints about speed.
    if (attribute != cudaFuncAttributeMaxDynamicSharedMemorySize) return cudaSuccess;
    const auto bytes = static_cast<std::size_t>(value);
    if (value < 0 || record_of(kernel).static_bytes + bytes > limit(cudaDevAttrMaxSharedMemoryPerBlockOptin)) {
      return cudaErrorInvalidValue;
    }
    record_of(kernel).opted_in_bytes = bytes;
    return cudaSuccess;
  });
}

cudaError_t cudaOccupancyMaxPotentialClusterSize(int* size, const void* /*kernel*/,
                                                 const cudaLaunchConfig_t* /*config*/) {
  return runtime_call([&] {
    *size = kerf_emulator::cluster_limit;
    return cudaSuccess;
  });
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, const void* kernel, int threads,
                                                          std::size_t bytes) {
  return runtime_call([&] {
    if (threads < 1) return cudaErrorInvalidValue;
    *blocks = 0;
    if (threads > device_attribute(cudaDevAttrMaxThreadsPerBlock) || bytes > record_of(kernel).dynamic_limit()) {
      return cudaSuccess;
    }
    const int warps = (threads + warpSize - 1) / warpSize;
    const std::size_t shared = bytes + record_of(kernel).static_bytes + limit(cudaDevAttrReservedSharedMemoryPerBlock);
    *blocks = std::min({device_attribute(cudaDevAttrMaxBlocksPerMultiprocessor),
                        device_attribute(cudaDevAttrMaxThreadsPerMultiProcessor) / (warps * warpSize),
                        static_cast<int>(limit(cudaDevAttrMaxSharedMemoryPerMultiprocessor) / shared)});
    return cudaSuccess;
  });
}
