// Which kernel takes a pass over an image. Only sizes and types decide that, and never strides or addresses, because
// the two kernels round floats differently.
#pragma once

#include <kerf/window/device_kernels.cuh>
#include <kerf/window/device_staged.cuh>

namespace kerf::detail {
namespace {

/// Whether the scanning kernel, whose warps each take `at_once` columns, has so little to do that the time to start a
/// kernel decides. The staged kernel takes longer for that.
template <class T>
bool is_small(const plane<T>& pixels, size_t at_once = 512) {
  return pixels.rows * detail::round_up(pixels.cols, at_once) <= (size_t{1} << 19);
}

/// Reduces along the rows of an image that is not empty. `out` takes the windows from column `from` on.
template <class Recipe, class In, class Out>
status reduce_rows(plane<const In> in, plane<Out> out, size_t from, const Recipe& recipe, window_reach reach,
                   cudaStream_t on_stream) {
  if (!detail::is_small(out)) {
    staged_windows<false, Recipe, In, Out> staged(in, out, from, recipe, reach);
    if (staged.suits()) return staged.launch(on_stream);
  }
  return detail::launch_windows<row_lanes>(in, out, from, recipe, reach, on_stream);
}

/// Reduces down the columns of an image that is not empty. `out` takes the windows from row `from` on.
template <class Recipe, class In, class Out>
status reduce_columns(plane<const In> in, plane<Out> out, size_t from, const Recipe& recipe, window_reach reach,
                      cudaStream_t on_stream) {
  // A tile of columns is short, so the staged kernel reads the rows of taller windows than these many times. It still
  // wins where the scanning kernel has flags, narrow items or idle lanes.
  constexpr unsigned tallest_overlap = 48;
  const bool scans_faster = window_tuning<Recipe, In, column_lanes>::plain_sum && sizeof(Out) >= 4 &&
                            in.cols >= warp_size && reach.before + reach.after > tallest_overlap;
  if (!scans_faster && !detail::is_small(out, warp_size)) {
    staged_windows<false, Recipe, In, Out> staged(in.transposed(), out.transposed(), from, recipe, reach);
    if (staged.suits()) return staged.launch(on_stream);
  }
  return detail::launch_windows<column_lanes>(in.transposed(), out.transposed(), from, recipe, reach, on_stream);
}

}  // namespace
}  // namespace kerf::detail
