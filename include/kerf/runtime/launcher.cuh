// The one launcher, for users' kernels and kerf's own: it opts in for shared memory, and says why a launch failed.
#pragma once

#include <kerf/runtime/launch_stream.cuh>
#include <kerf/runtime/shared_budget.cuh>

namespace kerf::detail {

namespace {

inline constexpr size_t bytes_without_opting_in = 48 << 10;

/// Launches a kernel whose shared memory is reserved.
template <class... Parameters, class... Arguments>
status enqueue(const cudaLaunchConfig_t& config, void (*kernel)(Parameters...), const Arguments&... arguments) {
  const cudaError_t code = cudaLaunchKernelEx(&config, kernel, arguments...);
  if (code == cudaSuccess) return {};
  cudaFuncAttributes attributes{};
  static_cast<void>(cudaFuncGetAttributes(&attributes, kernel));
  static_cast<void>(cudaGetLastError());
  const dim3 grid = config.gridDim;
  const dim3 block = config.blockDim;
  return refuse(code,
                "kerf: could not launch %u x %u x %u blocks of %u x %u x %u threads "
                "(this kernel can have %d threads a block): %s",
                grid.x, grid.y, grid.z, block.x, block.y, block.z, attributes.maxThreadsPerBlock,
                cudaGetErrorString(code));
}

/// `reserve_shared` for kerf's own kernels, which have no static shared memory. Where there is no need to opt in, that
/// leaves only the test that the device has code for the kernel. A call makes it before it writes anything.
template <class Kernel, class Layout>
status reserve_own_shared(Kernel* kernel, const Layout& layout) {
  bool unused = false;
  const auto reserve = [&](bool& /*fact*/) { return detail::reserve_shared(kernel, layout); };
  return layout.bytes() <= bytes_without_opting_in ? detail::ask_once(kernel, unused, reserve) : reserve(unused);
}

/// Launches one of kerf's own kernels, whose shared memory is reserved.
template <class Kernel, class... Arguments>
status launch_reserved(Kernel* kernel, dim3 grid, dim3 block, size_t shared_bytes, launch_stream on_stream,
                       const Arguments&... arguments) {
  cudaLaunchAttribute attribute{};
  cudaLaunchConfig_t config = {grid, block, shared_bytes, on_stream, &attribute, 0};
  if (on_stream.is_dependent) KERF_DETAIL_TRY(detail::make_dependent(kernel, config));
  return detail::enqueue(config, kernel, arguments...);
}

/// Reserves the shared memory of one of kerf's own kernels, and launches it.
template <class Kernel, class Layout, class... Arguments>
status launch_own(Kernel* kernel, dim3 grid, dim3 block, const Layout& layout, launch_stream on_stream,
                  const Arguments&... arguments) {
  if (grid.x == 0) return {};
  KERF_DETAIL_TRY(detail::reserve_own_shared(kernel, layout));
  return detail::launch_reserved(kernel, grid, block, layout.bytes(), on_stream, arguments...);
}

}  // namespace
}  // namespace kerf::detail
