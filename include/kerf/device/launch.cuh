// Launches a kernel with the shared memory that a layout describes.
#pragma once

#include <kerf/memory/layout.cuh>
#include <kerf/runtime/fill.cuh>
#include <kerf/runtime/scratch.cuh>
#include <kerf/scan/grid_carry.cuh>

namespace kerf {
namespace detail {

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

template <class T>
inline constexpr bool is_grid_carry = false;
template <class T>
inline constexpr bool is_grid_carry<grid_carry<T>> = true;

/// The scratch that the caller has given to a grid_carry. Any other argument has none.
template <class Argument>
span<const byte> own_scratch_of([[maybe_unused]] const Argument& argument) {
  if constexpr (is_grid_carry<Argument>) {
    const auto& state = detail::state_of(argument);
    if (state.has_own_scratch) return {state.scratch, Argument::bytes(state.tiles)};
  }
  return {};
}

namespace {

template <class Argument>
status check_argument(const Argument& /*argument*/) {
  return {};
}
template <class T>
status check_argument(const span_argument<T>& range) {
  return range.empty() ? status{} : check_accessible(range.data(), "a span argument");
}

/// Calls `launch(overlaps)` once the arguments that are grid_carries have scratch, and it is being cleared. `overlaps`
/// says whether the last clearing is a kernel, which a dependent launch may overlap.
template <class Launch>
status with_carries(const cudaLaunchConfig_t& /*config*/, const Launch& launch) {
  return launch(false);
}

template <class Launch, class First, class... Rest>
status with_carries(const cudaLaunchConfig_t& config, const Launch& launch, [[maybe_unused]] First& first,
                    Rest&... rest) {
  if constexpr (is_grid_carry<First>) {
    auto& state = detail::state_of(first);
    const auto clear_and_launch = [&](bool /*overlaps*/) -> status {
      // The clearing is a plain launch. So all earlier work has ended when the user's kernel starts, and that kernel
      // may read its inputs before it waits.
      launch_stream on_stream = config.stream;
      KERF_DETAIL_TRY(detail::launch_clear_carry(state, on_stream, next_kernel::may_not_wait));
      return launch(on_stream.is_dependent);
    };
    // Nothing is cleared until the later carries have been accepted too.
    const auto go_on = [&](byte* scratch) {
      state.scratch = scratch;
      return detail::with_carries(config, clear_and_launch, rest...);
    };
    if (state.has_own_scratch) {
      if (state.tiles == 0 || state.scratch == nullptr || padding_to(state.scratch, vector_bytes) != 0) {
        return refuse(cudaErrorInvalidValue,
                      "kerf: the scratch of a grid_carry, at %p, must be aligned to 16 and hold %zu bytes or more",
                      static_cast<void*>(state.scratch), First::bytes(1));
      }
      if ((detail::overlap(detail::own_scratch_of(first), detail::own_scratch_of(rest)) || ...)) {
        return refuse(cudaErrorInvalidValue, "kerf: the scratch of two grid_carries overlaps; give each its own");
      }
      KERF_DETAIL_TRY(check_accessible(state.scratch, "a grid_carry"));
      return go_on(state.scratch);
    }
    if (state.tiles == 0) state.tiles = size_t{config.gridDim.x} * config.gridDim.y * config.gridDim.z;
    if (state.tiles > state.most_tiles) {
      return refuse(cudaErrorInvalidValue, "kerf: a grid_carry serves up to %zu tiles, and was asked for %td",
                    state.most_tiles, static_cast<ptrdiff_t>(state.tiles));
    }
    return detail::with_pooled_scratch(First::bytes(state.tiles), config.stream,
                                       "make the grid_carry on scratch of your own", go_on);
  } else {
    return detail::with_carries(config, launch, rest...);
  }
}

}  // namespace
}  // namespace detail

/// Sets `bytes` to the most dynamic shared memory that `kernel` can be launched with on the current device.
/// It also opts the kernel in for that much, so the figure holds for `<<<>>>` too.
template <class... Parameters>
static status shared_limit(void (*kernel)(Parameters...), detail::size_t& bytes) {
  detail::shared_budget budget{};
  KERF_DETAIL_TRY(detail::read_budget(kernel, budget));
  KERF_DETAIL_TRY(detail::opt_in(kernel, budget));
  bytes = budget.dynamic();
  return {};
}

/// Launches `kernel` with the dynamic shared memory that `layout` needs, or refuses if that cannot fit. The rest comes
/// from `config`. Arguments convert as with `<<<>>>`, and any range converts to a span parameter. A grid_carry gets its
/// scratch. An empty grid succeeds.
template <class Layout, class... Parameters>
static status launch(void (*kernel)(Parameters...), cudaLaunchConfig_t config, const Layout& layout,
                     typename detail::launch_argument<Parameters>::type... arguments) {
  static_assert(detail::is_part<Layout>,
                "kerf: launch takes a layout after the block size, not bytes; kerf::layout() is the empty one");
  KERF_DETAIL_TRY(detail::reserve_shared(kernel, layout, config.dynamicSmemBytes));
  if (config.gridDim.x == 0 || config.gridDim.y == 0 || config.gridDim.z == 0) return {};
  if constexpr (detail::checks_enabled) {
    for (const status& checked : {status{}, detail::check_argument(arguments)...}) KERF_DETAIL_TRY(checked);
  }
  const auto start = [&] { return detail::enqueue(config, kernel, static_cast<const Parameters&>(arguments)...); };
  if constexpr ((detail::is_grid_carry<Parameters> || ...)) {
    cudaLaunchAttribute attribute{};
    const auto start_after_clearing = [&](bool overlaps) -> status {
      // take_tile waits for the clearing. Not every other attribute goes together with a dependent launch.
      if (overlaps && config.numAttrs == 0) {
        config.attrs = &attribute;
        KERF_DETAIL_TRY(detail::make_dependent(kernel, config));
      }
      return start();
    };
    return detail::with_carries(config, start_after_clearing, arguments...);
  } else {
    return start();
  }
}

/// The same for a plain launch.
template <class Layout, class... Parameters>
static status launch(void (*kernel)(Parameters...), dim3 grid, dim3 block, const Layout& layout, cudaStream_t on_stream,
                     typename detail::launch_argument<Parameters>::type... arguments) {
  return kerf::launch(kernel, cudaLaunchConfig_t{grid, block, 0, on_stream, nullptr, 0}, layout, arguments...);
}

/// Chosen only to say what is wrong.
template <
    class... Parameters, class Second, class... Rest,
    cuda::std::enable_if_t<
        sizeof...(Rest) != sizeof...(Parameters) + (cuda::std::is_same_v<Second, cudaLaunchConfig_t> ? 1 : 3), int> = 0>
status launch(void (* /*kernel*/)(Parameters...), const Second& /*second*/, const Rest&... /*rest*/) {
  static_assert(sizeof(Second) == 0,
                "kerf: launch takes kernel, grid, block, layout, stream, and then one argument for each parameter; "
                "or kernel, config, layout and those arguments");
  return {};
}

}  // namespace kerf
