// What `init`, `op` and `carry` mean for the start and the end of a scan, from a warp to the device.
#pragma once

#include <kerf/core/computed.cuh>
#include <kerf/core/options.cuh>
#include <kerf/scan/heads.cuh>

namespace kerf::detail {

struct carry_option;
struct offsets_option;
struct keys_option;

/// Stands for an option that was left out.
struct not_given {};

template <class Scanner, class = void>
inline constexpr bool is_group_scanner = false;
template <class Scanner>
inline constexpr bool is_group_scanner<Scanner, cuda::std::void_t<typename Scanner::value>> = true;

/// Whether a scan of `T` with these options has a result for no items.
template <class T, class... Options>
inline constexpr bool has_start = has_option<init_option, Options...> ||
                                  (!has_option<op_option, Options...> && cuda::std::is_default_constructible_v<T>);

/// What precedes the first item: `init`, or nothing. For the default sum, nothing has the value zero.
template <class T, class... Options>
KERF_DETAIL_DEVICE maybe<T> start_of([[maybe_unused]] const Options&... options) {
  static_assert(!cuda::std::is_same_v<T, bool> || has_option<op_option, Options...>,
                "kerf: a sum in bool cannot count past 1; scan in int, call count(flag), or give kerf::op");
  if constexpr (is_wrapper<T>) {
    const auto start = detail::start_of<unwrapped<T>>(options...);
    return {T(start.value), start.present};
  } else if constexpr (has_option<init_option, Options...>) {
    auto init = detail::option_value<init_option>(options...);
    constexpr bool is_address =
        cuda::std::is_pointer_v<decltype(init)> && (is_number<T> || !cuda::std::is_constructible_v<T, decltype(init)>);
    static_assert(!is_address, "kerf: init takes the first value itself, not a pointer to it");
    if constexpr (is_address) {
      return detail::nothing<T>();
    } else {
      return {detail::as_item<T>(init), true};
    }
  } else if constexpr (has_start<T, Options...>) {
    return {T{}, false};
  } else {
    return detail::nothing<T>();
  }
}

/// Refuses the options with which a device-wide scan cuts segments, in a kernel.
template <class... Options>
__host__ __device__ constexpr void refuse_device_segments() {
  static_assert(!has_option<offsets_option, Options...> && !has_option<keys_option, Options...>,
                "kerf: segments and segments_by are for the device-wide scan; in a kernel, scan each thread's items "
                "with kerf::heads(flags), and get the flags of keys by comparing them with scan.previous(keys, first)");
}

/// Refuses what a group's call on a range does not take, though the device-wide scan or a scan of items does.
template <class In, class Out, class... Options>
__host__ __device__ constexpr void check_range_call() {
  static_assert(!is_image<plain<In>> && !is_image<plain<Out>>,
                "kerf: a scan in a kernel takes a range and not an image; pass kerf::row(image, y), or scan all rows "
                "from the host with kerf::device::inclusive_scan_rows");
  static_assert(!is_generated<plain<In>> && !is_sink<plain<Out>>,
                "kerf: generate and sink are for the device-wide scan; in a kernel, compute each thread's items in an "
                "array and scan that, or give a range scan kerf::transform(f)");
  static_assert(
      !has_option<heads_option, Options...>,
      "kerf: heads is for a thread's own items; fetch a tile with kerf::load, and call inclusive or exclusive");
  detail::refuse_device_segments<Options...>();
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

/// The prefix of a tile whose own total is `total`: `start`, followed by the earlier tiles if there is a carry.
/// Collective.
template <class Scanner, class T, class Op, class... Options>
KERF_DETAIL_DEVICE maybe<T> with_carry([[maybe_unused]] Scanner& scanner, const maybe<T>& start,
                                       [[maybe_unused]] const maybe<T>& total, [[maybe_unused]] Op& op,
                                       [[maybe_unused]] const Options&... options) {
  if constexpr (has_option<carry_option, Options...>) {
    static_assert(is_group_scanner<Scanner>, "kerf: warp_scan takes no carry; use a block_scan on kerf::this_warp()");
    return detail::option_value<carry_option>(options...)->prefix_of_tile(scanner, start, total, op);
  } else {
    return start;
  }
}

}  // namespace kerf::detail
