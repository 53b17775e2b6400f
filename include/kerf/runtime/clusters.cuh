// Launching kerf's own kernels in clusters, where the device, the build and the stream's context allow it.
#pragma once

#include <kerf/arch/clusters.cuh>
#include <kerf/core/images.cuh>
#include <kerf/runtime/launcher.cuh>

namespace kerf::detail {
namespace {

/// Whether the current device has clusters, and runs code of this kernel that was compiled for them.
template <class Kernel>
status is_built_for_clusters(Kernel* kernel, bool& answer) {
  const auto ask = [&](bool& known) -> status {
    device_facts device;
    KERF_DETAIL_TRY(read_device(device));
    cudaFuncAttributes compiled{};
    KERF_DETAIL_TRY(detail::kernel_attributes(kernel, compiled));
    known = device.has_clusters && compiled.ptxVersion >= first_ptx_with_clusters;
    return {};
  };
  return detail::ask_once(kernel, answer, ask);
}

/// The same, which also allows the kernel clusters of more than the portable size. A context that is made later may
/// lack that permission, and then has only the portable sizes.
template <class Kernel>
status allow_large_clusters(Kernel* kernel, bool& answer) {
  const auto ask = [&](bool& known) -> status {
    KERF_DETAIL_TRY(detail::is_built_for_clusters(kernel, known));
    if (!known) return {};
    return from_cuda(cudaFuncSetAttribute(kernel, cudaFuncAttributeNonPortableClusterSizeAllowed, 1),
                     "allow large clusters");
  };
  return detail::ask_once(kernel, answer, ask);
}

/// Launches a kernel that `is_built_for_clusters`, with `clusters` along x and their `blocks` along y. If they are too
/// large, it launches nothing and gives cudaErrorInvalidClusterSize. That depends on the stream's context: a green one
/// may have few multiprocessors that work together.
template <class Kernel, class Layout, class... Arguments>
status launch_clusters(Kernel* kernel, unsigned clusters, unsigned blocks, unsigned threads, const Layout& layout,
                       launch_stream on_stream, const Arguments&... arguments) {
  if (layout.bytes() > bytes_without_opting_in) KERF_DETAIL_TRY(detail::reserve_shared(kernel, layout));
  cudaLaunchAttribute attributes[2] = {};
  attributes[0].id = cudaLaunchAttributeClusterDimension;
  attributes[0].val.clusterDim = {1, blocks, 1};
  cudaLaunchConfig_t config = {dim3(clusters, blocks), threads, layout.bytes(), on_stream, attributes, 0};

  // Asking takes time, so a launch like this thread's last one skips it. That launch can still fail, if the context has
  // changed. So always ask where a failure would do harm: it would end a capture, or overwrite the caller's error.
  using launch_shape = cuda::std::tuple<Kernel*, cudaStream_t, unsigned, unsigned>;
  thread_local launch_shape last_launched = {};
  const launch_shape shape = {kernel, on_stream.handle, blocks, threads};
  cudaStreamCaptureStatus capture = cudaStreamCaptureStatusNone;
  KERF_DETAIL_TRY(from_cuda(cudaStreamIsCapturing(on_stream, &capture), "ask about the stream"));
  if (shape != last_launched || capture != cudaStreamCaptureStatusNone || cudaPeekAtLastError() != cudaSuccess) {
    int largest = 0;
    KERF_DETAIL_TRY(
        from_cuda(cudaOccupancyMaxPotentialClusterSize(&largest, kernel, &config), "find the largest cluster"));
    if (blocks > as_index(largest)) {
      return refuse(cudaErrorInvalidClusterSize, "kerf: a cluster can have %d blocks, not %u", largest, blocks);
    }
  }
  config.numAttrs = 1;
  if (on_stream.is_dependent) KERF_DETAIL_TRY(detail::make_dependent(kernel, config));
  const status launched = detail::enqueue(config, kernel, arguments...);
  last_launched = launched.ok() ? shape : launch_shape{};
  return launched;
}

}  // namespace
}  // namespace kerf::detail
