// The options that the device layer's calls have in common.
#pragma once

#include <kerf/arch/host_code.cuh>
#include <kerf/core/images.cuh>
#include <kerf/core/operators.cuh>
#include <kerf/core/options.cuh>
#include <kerf/runtime/launch_stream.cuh>

namespace kerf {
namespace detail {

struct stream_option;
struct accumulator_option;
struct length_from_option;
struct workspace_option;
struct workspace_size_option;

template <class T>
struct type_tag {
  using type = T;
};

template <class... Options>
launch_stream stream_of(const Options&... options) {
  return detail::option_or<stream_option>(launch_stream{}, options...);
}

template <class... Options>
using transform_of = decltype(detail::option_or<transform_option>(unchanged{}, cuda::std::declval<Options>()...));

/// The type of the items that a function makes. This is also a device function, since clang would not let a host
/// function name a call of one.
template <class Function, class Argument>
__host__ __device__ auto result_of() {
  static_assert(detail::shows_result<Function>(),
                "kerf: this call must know the items' type; give the __device__ lambda a trailing return type, or the "
                "call kerf::accumulator");
  return type_tag<plain<decltype(cuda::std::declval<Function&>()(cuda::std::declval<const Argument&>()))>>{};
}

/// The type to accumulate in: the one asked for, or else `Output`. Narrow floats are summed in float, and those of 16
/// bits take any operator in float.
template <class Output, class... Options>
using accumulator_of = typename decltype(detail::option_or<accumulator_option>(
    type_tag<cuda::std::conditional_t<is_short_float<Output> || !has_option<op_option, Options...>, widened<Output>,
                                      Output>>{},
    cuda::std::declval<Options>()...))::type;

/// An operator on a float accumulator, which may take only `Narrow`: a macro can remove the conversions between the
/// two.
template <class Narrow, class Op>
struct in_float {
  Op op;

  KERF_DETAIL_DEVICE float operator()(float a, float b) {
    if constexpr (cuda::std::is_invocable_v<Op&, const float&, const float&>) {
      return detail::convert<float>(op(a, b));
    } else {
      return detail::convert<float>(op(detail::convert<Narrow>(a), detail::convert<Narrow>(b)));
    }
  }
};

/// The operator on `accumulator_of`.
template <class Output, class... Options>
auto operator_of(const Options&... options) {
  auto op = detail::option_or<op_option>(sum{}, options...);
  if constexpr (is_short_float<Output> && has_option<op_option, Options...> &&
                !has_option<accumulator_option, Options...>) {
    return in_float<Output, decltype(op)>{op};
  } else {
    return op;
  }
}

}  // namespace detail

/// Run on this stream instead of the null stream.
inline detail::option<detail::stream_option, detail::launch_stream> stream(cudaStream_t s) { return {s}; }

/// In place of `stream(s)`: the call's first kernel may also start before the previous kernel on `s` has ended. It
/// waits for that one before it touches memory, so the results are the same. Before sm_90, this is `stream(s)`.
inline detail::option<detail::stream_option, detail::launch_stream> dependent_launch(cudaStream_t s) {
  return {detail::launch_stream(s).dependent()};
}

/// Accumulate in `A`, and not in the type that kerf would choose.
template <class A>
inline constexpr detail::option<detail::accumulator_option, detail::type_tag<A>> accumulator{};

/// As `length`, with one length for each row, which the device reads from `pointer` when the work runs.
template <class Integer>
detail::option<detail::length_from_option, const Integer*> length_from(const Integer* pointer) {
  static_assert(cuda::std::is_integral_v<Integer>, "kerf: length_from takes a pointer to integers");
  return {pointer};
}

/// Use these bytes of device memory as scratch, so that the call never allocates. Any address will do.
template <class Bytes>
detail::option<detail::workspace_option, detail::span<detail::byte>> workspace(Bytes&& range) {
  static_assert(detail::can_be_kept<Bytes>, "kerf: workspace keeps its range, so it cannot take a temporary owner");
  const auto bytes = detail::as_span(range);
  static_assert(sizeof(detail::element_of<Bytes>) == 1 && !cuda::std::is_const_v<detail::element_of<Bytes>>,
                "kerf: a workspace is a range of writable bytes");
  return {{reinterpret_cast<detail::byte*>(bytes.data()), bytes.size()}};
}

/// Set `bytes` to the workspace that this call needs, and launch nothing.
inline detail::option<detail::workspace_size_option, detail::size_t*> workspace_size_to(detail::size_t& bytes) {
  return {&bytes};
}

}  // namespace kerf
