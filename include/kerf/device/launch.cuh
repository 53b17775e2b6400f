// Launches a kernel with the shared memory that a layout describes.
#pragma once

#include <kerf/device/memory_checks.cuh>
#include <kerf/device/shared_budget.cuh>
#include <kerf/memory/layout.cuh>

namespace kerf {
namespace detail {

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

/// A span parameter, to which any range converts.
template <class T>
struct span_argument : span<T> {
  using span<T>::span;
  span_argument() = default;

  template <class Range, class = cuda::std::enable_if_t<cuda::std::is_convertible_v<element_of<Range> (*)[], T (*)[]>>>
  span_argument(Range&& range) : span<T>(detail::as_span(range)) {}  // NOLINT(bugprone-forwarding-reference-overload)

  /// Chosen only to say what is wrong.
  template <class Pointer, cuda::std::enable_if_t<cuda::std::is_pointer_v<plain<Pointer>>, int> = 0>
  span_argument(Pointer&& /*pointer*/) {  // NOLINT(bugprone-forwarding-reference-overload)
    static_assert(sizeof(Pointer) == 0,
                  "kerf: this parameter is a span, and was given a pointer; pass {pointer, count}");
  }
};

template <class Parameter>
struct launch_argument {
  using type = Parameter;
};
template <class T>
struct launch_argument<span<T>> {
  using type = span_argument<T>;
};

template <class Argument>
status check_argument(const Argument& /*argument*/) {
  return {};
}
template <class T>
status check_argument(const span_argument<T>& range) {
  return range.empty() ? status{} : check_accessible(range.data(), "a span argument");
}

}  // namespace detail

/// Sets `bytes` to the most dynamic shared memory that `kernel` can be launched with on the current device.
/// It also opts the kernel in for that much, so the figure holds for `<<<>>>` too.
template <class... Parameters>
status shared_limit(void (*kernel)(Parameters...), detail::size_t& bytes) {
  detail::shared_budget budget{};
  KERF_DETAIL_TRY(detail::read_budget(kernel, budget));
  KERF_DETAIL_TRY(detail::opt_in(kernel, budget));
  bytes = budget.dynamic();
  return {};
}

/// Launches `kernel` with the dynamic shared memory that `layout` needs, or refuses if that cannot fit.
/// Arguments convert as with `<<<>>>`, and any range converts to a span parameter. An empty grid succeeds.
template <class Layout, class... Parameters>
status launch(void (*kernel)(Parameters...), dim3 grid, dim3 block, const Layout& layout, cudaStream_t on_stream,
              typename detail::launch_argument<Parameters>::type... arguments) {
  static_assert(detail::is_part<Layout>,
                "kerf: launch takes a layout after the block size, not bytes; kerf::layout() is the empty one");
  KERF_DETAIL_TRY(detail::reserve_shared(kernel, layout));
  if (grid.x == 0 || grid.y == 0 || grid.z == 0) return {};
  if constexpr (detail::checks_enabled) {
    for (const status& checked : {status{}, detail::check_argument(arguments)...}) KERF_DETAIL_TRY(checked);
  }
  return detail::enqueue({grid, block, layout.bytes(), on_stream, nullptr, 0}, kernel,
                         static_cast<const Parameters&>(arguments)...);
}

/// Chosen only to say what is wrong.
template <class... Parameters, class... Rest,
          cuda::std::enable_if_t<sizeof...(Rest) != sizeof...(Parameters) + 4, int> = 0>
status launch(void (* /*kernel*/)(Parameters...), const Rest&... /*rest*/) {
  static_assert(sizeof...(Rest) == sizeof...(Parameters) + 4,
                "kerf: launch takes kernel, grid, block, layout, stream, and then one argument for each parameter");
  return {};
}

}  // namespace kerf
