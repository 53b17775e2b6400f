// Scans of a range, or of each row of an image, by the whole device. The same input gives the same bits.
#pragma once

#include <kerf/device/launch.cuh>
#include <kerf/device/scan/bulky.cuh>
#include <kerf/device/scan/launch.cuh>

namespace kerf {
namespace detail {

struct total_option;

namespace {

template <scan_kind Kind, class In, class Out, class... Options>
status scan_planes(plane<In> input, plane<Out> output, const Options&... options) {
  takes<op_option, init_option, length_option, reverse_option, transform_option, stream_option, accumulator_option,
        total_option, workspace_option, workspace_size_option, scan_schedule_option>::check(options...);
  using value = accumulator_of<plain<Out>, Options...>;
  static_assert(!cuda::std::is_const_v<Out>, "kerf: a scan's output cannot be const");
  static_assert(is_copied_as_bytes<plain<In>> && is_copied_as_bytes<plain<Out>> && is_copied_as_bytes<value>,
                "kerf: a scan's input, output and accumulator must be trivially copyable");
  detail::check_first_result<Kind, value, Options...>();

  const auto whole_in = input.read_only();
  const plane<plain<Out>> whole_out = {const_cast<plain<Out>*>(output.data), output.rows, output.cols,
                                       output.row_stride, output.col_stride};
  KERF_DETAIL_TRY(detail::check_functions(options...));
  KERF_DETAIL_TRY(check_shape({whole_in, "the input"}));
  KERF_DETAIL_TRY(check_shape({whole_out, "the output"}));
  if (output.rows < input.rows || output.cols < input.cols) {
    if (input.rows == 1 && output.rows == 1) {
      return refuse(cudaErrorInvalidValue, "kerf: a scan of %zu items was given an output of %zu", input.cols,
                    output.cols);
    }
    return refuse(cudaErrorInvalidValue, "kerf: a scan of %zu x %zu items was given an output of %zu x %zu", input.rows,
                  input.cols, output.rows, output.cols);
  }
  const size_t cols = detail::length_within(input.cols, options...);
  constexpr bool has_totals = has_option<total_option, Options...>;
  if (has_totals && !has_start<value, Options...> && cols == 0 && input.rows > 0) {
    return refuse(cudaErrorInvalidValue, "kerf: a scan of no items has no total unless it is given kerf::init(x)");
  }

  // Without items, only totals are left to write.
  const size_t rows = cols == 0 && !has_totals ? 0 : input.rows;
  const auto in = whole_in.corner(rows, cols);
  const auto out = whole_out.corner(rows, cols);
  const span written_totals(detail::option_or<total_option>(static_cast<byte*>(nullptr), options...),
                            has_totals ? rows : 0);
  KERF_DETAIL_TRY(
      detail::check_memory({{in, "the input"}, {out, "the output"}, {detail::as_plane(written_totals), "total_to"}},
                           in_place::allowed, options...));

  auto op = detail::operator_of<plain<Out>>(options...);
  auto transform = detail::option_or<transform_option>(unchanged{}, options...);
  auto init = detail::option_or<init_option>(not_given{}, options...);
  auto totals = detail::option_or<total_option>(not_given{}, options...);
  using job = scan_job<Kind, has_option<reverse_option, Options...>, held_as<value>, plain<In>, plain<Out>,
                       decltype(op), decltype(transform), decltype(totals)>;
  return detail::launch_scan(device_scan_job<job, decltype(init)>{{in, out, op, transform, totals}, init}, options...);
}

template <scan_kind Kind, class In, class Out, class... Options>
status scan_one_range(In& in, Out& out, const Options&... options) {
  static_assert(!is_image<plain<In>> && !is_image<plain<Out>>,
                "kerf: this scan takes ranges; inclusive_scan_rows and exclusive_scan_rows take images");
  return detail::scan_planes<Kind>(detail::as_plane(in), detail::as_plane(out), options...);
}

template <scan_kind Kind, class In, class Out, class... Options>
status scan_rows(In& in, Out& out, const Options&... options) {
  static_assert(is_image<plain<In>> && is_image<plain<Out>>,
                "kerf: a scan of rows takes two rank-2 mdspans, such as kerf::image gives");
  return detail::scan_planes<Kind>(detail::as_plane(in), detail::as_plane(out), options...);
}

}  // namespace
}  // namespace detail

/// Also write the scan's total, or one for each row, to device memory. It includes `init`.
template <class T>
detail::option<detail::total_option, T*> total_to(T* pointer) {
  static_assert(!cuda::std::is_const_v<T>, "kerf: total_to takes a pointer to memory that can be written");
  return {pointer};
}

namespace device {

/// Sets `out[i]` to the items up to `in[i]`, combined. `out` is at least as long as `in`, and is either `in` itself or
/// apart from it. Options: op, init, length, reverse, transform, accumulator, total_to, stream, workspace,
/// workspace_size_to.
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
