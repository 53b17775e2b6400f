// The one launcher, for users' kernels and kerf's own: it opts in for shared memory, and says why a launch failed.
#pragma once

#include <kerf/device/common/runtime.cuh>
#include <kerf/memory/part.cuh>

namespace kerf::detail {

namespace {

inline constexpr size_t bytes_without_opting_in = 48 << 10;

/// The shared memory of one kernel on the current device, in bytes.
struct shared_budget {
  size_t device;    // the most that a block can have
  size_t fixed;     // the kernel's static shared memory
  size_t opted_in;  // the dynamic shared memory that the kernel may be launched with as things stand

  [[nodiscard]] size_t dynamic() const { return device - smaller(device, round_up<size_t>(fixed, base_alignment)); }
};

template <class Kernel>
status read_budget(Kernel* kernel, shared_budget& budget) {
  size_t device_bytes = 0;
  KERF_DETAIL_TRY(device_attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin, device_bytes));
  cudaFuncAttributes attributes{};
  KERF_DETAIL_TRY(detail::kernel_attributes(kernel, attributes));
  budget = {device_bytes, attributes.sharedSizeBytes, static_cast<size_t>(attributes.maxDynamicSharedSizeBytes)};
  return {};
}

/// Opts in for all that there is, so that host threads which launch different sizes cannot lower each other's limit.
template <class Kernel>
status opt_in(Kernel* kernel, const shared_budget& budget) {
  if (budget.opted_in >= budget.dynamic()) return {};
  return from_cuda(
      cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, static_cast<int>(budget.dynamic())),
      "raise the kernel's shared memory limit");
}

/// Makes sure that `kernel` can be launched with `layout`.
template <class Kernel, class Layout>
status reserve_shared(Kernel* kernel, const Layout& layout) {
  if (!layout.valid()) {
    return refuse(cudaErrorInvalidValue,
                  "kerf: the layout has a negative count, a pitch narrower than its rows, or 2 GiB or more");
  }
  if (layout.bytes() == 0) return {};
  shared_budget budget{};
  KERF_DETAIL_TRY(detail::read_budget(kernel, budget));
  if (layout.bytes() > budget.dynamic()) {
    return refuse(cudaErrorInvalidValue,
                  "kerf: the layout needs %zu bytes of shared memory, and this kernel can have %zu "
                  "(the device gives a block %zu, and the kernel has %zu static)",
                  layout.bytes(), budget.dynamic(), budget.device, budget.fixed);
  }
  return layout.bytes() > budget.opted_in ? detail::opt_in(kernel, budget) : status{};
}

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

/// Launches one of kerf's own kernels.
template <class Kernel, class Layout, class... Arguments>
status launch_own(Kernel* kernel, dim3 grid, dim3 block, const Layout& layout, cudaStream_t on_stream,
                  const Arguments&... arguments) {
  if (grid.x == 0) return {};
  KERF_DETAIL_TRY(detail::reserve_own_shared(kernel, layout));
  return detail::enqueue({grid, block, layout.bytes(), on_stream, nullptr, 0}, kernel, arguments...);
}

}  // namespace
}  // namespace kerf::detail
