// The stream on which a call launches its kernels, and whether they are dependent launches.
#pragma once

#include <kerf/arch/dependent_launch.cuh>
#include <kerf/runtime/runtime.cuh>

namespace kerf::detail {

/// A kernel that is launched on a dependent stream may start before the previous kernel has ended, which hides the
/// latency of its launch. It must call `await_previous_kernel`. Other work, such as a memset, takes the plain handle.
struct launch_stream {
  cudaStream_t handle;
  bool is_dependent;

  // NOLINTNEXTLINE(google-explicit-constructor): a stream is a launch_stream that overlaps nothing
  launch_stream(cudaStream_t stream = nullptr, bool dependent = false) : handle(stream), is_dependent(dependent) {}
  operator cudaStream_t() const { return handle; }  // NOLINT(google-explicit-constructor)

  /// For a kernel that follows another of the same call. That needs no option from the user.
  [[nodiscard]] launch_stream dependent() const { return {handle, true}; }
};

namespace {

/// Appends the attribute of a dependent launch to `config`, which has room for it. It is left out unless the device
/// runs code of the kernel that was compiled for sm_90 or later, since other code does not wait.
template <class Kernel>
status make_dependent(Kernel* kernel, cudaLaunchConfig_t& config) {
  const auto ask = [&](bool& known) -> status {
    cudaFuncAttributes compiled{};
    KERF_DETAIL_TRY(detail::kernel_attributes(kernel, compiled));
    known = compiled.ptxVersion >= first_ptx_with_dependent_launch;
    return {};
  };
  bool waits = false;
  KERF_DETAIL_TRY(detail::ask_once(kernel, waits, ask));
  if (!waits) return {};
  cudaLaunchAttribute& attribute = config.attrs[config.numAttrs++];
  attribute.id = cudaLaunchAttributeProgrammaticStreamSerialization;
  attribute.val.programmaticStreamSerializationAllowed = 1;
  return {};
}

}  // namespace
}  // namespace kerf::detail
