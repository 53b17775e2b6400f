// What `init`, `op` and `length` mean for the start and the end of a scan, on every layer.
#pragma once

#include <kerf/core/options.cuh>
#include <kerf/warp/lane_scan.cuh>
#include <kerf/warp/thread_scan.cuh>

namespace kerf::detail {

/// Whether a scan of `T` with these options has a result for no items.
template <class T, class... Options>
inline constexpr bool has_start = has_option<init_option, Options...> ||
                                  (!has_option<op_option, Options...> && cuda::std::is_default_constructible_v<T>);

/// What precedes the first item: `init`, or nothing. For the default sum, nothing has the value zero.
template <class T, class... Options>
KERF_DETAIL_DEVICE maybe<T> start_of([[maybe_unused]] const Options&... options) {
  if constexpr (has_option<init_option, Options...>) {
    return {detail::as_item<T>(detail::option_value<init_option>(options...)), true};
  } else if constexpr (has_start<T, Options...>) {
    return {T{}, false};
  } else {
    return detail::nothing<T>();
  }
}

/// Checks that an exclusive scan has a first result.
template <scan_kind Kind, class T, class... Options>
__host__ __device__ constexpr void check_first_result() {
  static_assert(
      Kind != scan_kind::exclusive || has_start<T, Options...>,
      "kerf: an exclusive scan with kerf::op, or of a type with no zero, needs kerf::init(x) for its first result");
}

/// Checks that a scan of `count` items has a value wherever it must give one.
template <scan_kind Kind, class T, class... Options, class Count>
KERF_DETAIL_DEVICE void check_start([[maybe_unused]] Count count) {
  detail::check_first_result<Kind, T, Options...>();
  if constexpr (!has_start<T, Options...>) {
    detail::require(count > 0, "kerf: a scan of no items has no total unless it is given kerf::init(x)\n");
  }
}

/// `size`, or the `length` option clamped to it.
template <class Size, class... Options>
__host__ __device__ Size length_within(Size size, [[maybe_unused]] const Options&... options) {
  if constexpr (has_option<length_option, Options...>) {
    const auto length = detail::option_value<length_option>(options...);
    using wide = cuda::std::common_type_t<decltype(detail::as_index(length)), decltype(detail::as_index(size))>;
    return length <= 0 ? 0 : static_cast<Size>(smaller<wide>(detail::as_index(length), detail::as_index(size)));
  } else {
    return size;
  }
}

}  // namespace kerf::detail
