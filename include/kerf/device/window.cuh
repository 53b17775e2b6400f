// Sums, or any other reduction, over the sliding windows of an image: along its rows, or in boxes.
//
// There are two kernels. The scanning kernel takes windows of any length, with two segmented scans in registers;
// block_window runs the same code. The staged kernel takes short windows, from a tile in shared memory.
// The files of window/ are:
//
//   reduction                       the reach, the border, the operator and the transform
//   tile                            the scanning algorithm and its shared memory
//   segment_scan, line_io           its scans; its loads and stores
//   block_range                     block_window's loop over tiles
//   device_validation               what the calls below refuse
//   device_boxes                    a box as one pass, or as two passes over bands of the image
//   device_launch                   which kernel takes a pass
//   device_scanning_kernel          the scanning kernel, and its shapes
//   device_staged_kernel            the staged kernel, with the other files that begin with device_staged
//
// To follow an item, read device_launch.cuh, then device_scanning_kernel.cuh, and then tile.cuh.
#pragma once

#include <kerf/device/launch.cuh>
#include <kerf/window/device_boxes.cuh>

namespace kerf::device {

/// Sets each `out(y, x)` to the reduction of `in(y, x - radius)` through `in(y, x + radius)`, in that order.
/// `in` and `out` are images of one shape that lie apart, or ranges. The radius is from 0 to 65,536, or a `reach` of
/// two such. Needs no scratch. Options: op, transform, border, accumulator, stream, workspace, workspace_size_to.
template <class In, class Out, class Reach, class... Options>
static status window_rows(In&& in, Out&& out, Reach radius, Options... options) {
  using namespace detail;
  window_options::check(options...);
  const auto images = detail::as_window_images(in, out);
  KERF_DETAIL_TRY(detail::check_radius<max_window_radius>(radius, "the radius"));
  KERF_DETAIL_TRY(images.check(options...));
  KERF_DETAIL_TRY(detail::check_sums_fit(images, 0, radius, options...));
  using output = plain<decltype(*images.out.data)>;
  const auto reduction = detail::make_window_reduction<accumulator_of<output, Options...>>(
      kerf::op(detail::operator_of<output>(options...)), options...);
  const auto pass = [&](byte* /*scratch*/) -> status {
    if (images.in.size() == 0) return {};
    return detail::reduce_rows(images.in, images.out, 0, reduction, radius, detail::stream_of(options...));
  };
  return detail::with_scratch(0, pass, options...);
}

/// Sets each `out(y, x)` to the reduction of the box that reaches `radius_y` rows and `radius_x` columns from it, row
/// after row. `radius_y` is at most 4,096, and scratch at most 64 MiB. The rest is as window_rows.
template <class In, class Out, class ReachY, class ReachX, class... Options>
static status window_box(In&& in, Out&& out, ReachY radius_y, ReachX radius_x, Options... options) {
  using namespace detail;
  window_options::check(options...);
  const auto images = detail::as_window_images(in, out);
  KERF_DETAIL_TRY(detail::check_radius<max_column_radius>(radius_y, "radius_y"));
  KERF_DETAIL_TRY(detail::check_radius<max_window_radius>(radius_x, "radius_x"));
  KERF_DETAIL_TRY(images.check(options...));
  KERF_DETAIL_TRY(detail::check_sums_fit(images, radius_y, radius_x, options...));
  using accumulated = accumulator_of<plain<decltype(*images.out.data)>, Options...>;
  return detail::reduce_boxes<accumulated>(images, radius_y, radius_x, options...);
}

}  // namespace kerf::device
