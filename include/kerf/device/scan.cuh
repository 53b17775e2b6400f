// Scans of a range, or of each row of an image, by the whole device. The same input gives the same bits.
//
// A map of the files in scan/. block/block_scan.cuh maps the ones that they are built from.
//
//   device_call         takes a call's arguments to a job, with `device_types` and `device_validation`
//   device_job          what every kernel is given, and its shared memory
//   device_launch       chooses the kernel and launches it; `device_plan` sizes its grid and its prefetching
//   device_kernels      the main kernel, scan_long_rows, and two for shorter rows that need no scratch
//   device_segmented    the kernel for segments; `device_head_flags` finds where they start
//   device_columns      the kernel for long columns
//   device_serial_rows  the kernel for very many short rows, with a thread for each
//
// All kernels combine a row's items in the same order, so the choice of a kernel never changes a result.
//
// To follow an item, read `scan_any` in device_call.cuh, `launch_scan`, `scan_long_rows`, and then staged_scan.cuh.
// Inside, a range is an image of one row, and `shape::run` is the number of items in each thread.
#pragma once

#include <kerf/device/launch.cuh>
#include <kerf/scan/device_call.cuh>

namespace kerf {

/// Also write the scan's total, or one for each row or segment, to device memory. It includes `init`. Without
/// `accumulator`, a sum is made in a type that is wide enough for the total.
template <class T>
detail::option<detail::total_option, T*> total_to(T* pointer) {
  static_assert(!cuda::std::is_const_v<T>, "kerf: total_to takes a pointer to memory that can be written");
  return {pointer};
}

/// As `init`, with one value for each row, which the device reads from `pointer` when the work runs. That may be the
/// same call's `total_to`.
template <class T>
detail::option<detail::init_from_option, const T*> init_from(const T* pointer) {
  return {pointer};
}

// The next two compile in device code too, so that using them there gives an error that names kerf::heads.

/// The scan starts afresh in each `[offsets[s], offsets[s + 1])`, and leaves the items outside all of them alone.
/// `offsets` is a range of integers in device memory. The scan traps if they decrease, or lie outside the input.
KERF_DETAIL_EITHER_SIDE
template <class Offsets>
__host__ __device__ auto segments(Offsets&& offsets) {
  static_assert(detail::can_be_kept<Offsets>, "kerf: segments keeps its range, so it cannot take a temporary owner");
  const auto given = detail::as_span(offsets);
  using offset = detail::plain<detail::element_of<Offsets>>;
  static_assert(cuda::std::is_integral_v<offset>, "kerf: the offsets of segments must be integers");
  return detail::option<detail::offsets_option, detail::span<const offset>>{given};
}

/// The scan starts afresh in each run of equal keys. `keys` has one for each item, and they are compared with `==`.
KERF_DETAIL_EITHER_SIDE
template <class Keys>
__host__ __device__ auto segments_by(Keys&& keys) {
  using namespace detail;
  static_assert(can_be_kept<Keys>, "kerf: segments_by keeps its range, so it cannot take a temporary owner");
  if constexpr (is_generated<plain<Keys>>) {
    return option<keys_option, segments_of_keys<decltype(keys.function)>>{{keys.function, keys.count}};
  } else {
    const auto given = detail::as_span(keys);
    return option<keys_option, segments_of_keys<const plain<element_of<Keys>>*>>{{given.data(), given.size()}};
  }
}

namespace device {

/// Sets `out[i]` to the items up to `in[i]`, combined. `out` is at least as long as `in`, and is either `in` itself or
/// apart from it. `in` may be a `generate`, and `out` a `sink`. Options: op, init, init_from, length, length_from,
/// reverse, transform, segments, segments_by, accumulator, total_to, stream, workspace, workspace_size_to.
template <class In, class Out, class... Options>
static status inclusive_scan(In&& in, Out&& out, Options... options) {
  return detail::scan_one_range<detail::scan_kind::inclusive>(in, out, options...);
}

/// As `inclusive_scan`, but `out[i]` leaves `in[i]` out. With `op`, it needs `init`.
template <class In, class Out, class... Options>
static status exclusive_scan(In&& in, Out&& out, Options... options) {
  return detail::scan_one_range<detail::scan_kind::exclusive>(in, out, options...);
}

/// The same for each row of an image. A row gets the bits that it would get as a range.
template <class In, class Out, class... Options>
static status inclusive_scan_rows(In&& in, Out&& out, Options... options) {
  return detail::scan_rows<detail::scan_kind::inclusive>(in, out, options...);
}

template <class In, class Out, class... Options>
static status exclusive_scan_rows(In&& in, Out&& out, Options... options) {
  return detail::scan_rows<detail::scan_kind::exclusive>(in, out, options...);
}

}  // namespace device
}  // namespace kerf
