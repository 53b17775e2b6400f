// Chooses the kernel for one pass over an image, and launches it.
//
// The staged kernel takes short windows, and the scanning kernel all others. Only sizes and types
// decide that, and never strides or addresses, because the two kernels round floats differently.
#pragma once

#include <kerf/runtime/launcher.cuh>
#include <kerf/window/device_scanning_kernel.cuh>
#include <kerf/window/device_staged_kernel.cuh>

namespace kerf::detail {
namespace {

/// A grid with `along` blocks in x, and at least `across` in y and z together.
inline dim3 window_grid(size_t along, size_t across) {
  constexpr size_t most_grid_y = 65535;
  const size_t layers = divide_up(across, most_grid_y);
  return {detail::saturated_count(along), detail::saturated_count(divide_up(across, layers)),
          detail::saturated_count(layers)};
}

/// Reduces along the rows of `in` with the scanning kernel. `out` takes the windows from item `from` of each row on.
template <int Lanes, class Reduction, class In, class Out>
status launch_scanning_kernel(plane<const In> in, plane<Out> out, size_t from, const Reduction& reduction,
                              window_reach reach, launch_stream on_stream) {
  using tuning = window_tuning<Reduction, In, Lanes>;
  const window_plan plan = plan_window_tiles(out.cols, clamped_reach(reach, in.cols, reduction.border),
                                             Lanes * tuning::items_per_thread, tuning::warps);
  const size_t tiles = divide_up(out.cols, static_cast<size_t>(plan.tile));
  const size_t line_groups = divide_up<size_t>(in.rows, tuning::lines);
  const size_t across = tuning::down_columns ? tiles : line_groups;
  const dim3 grid = window_grid(tuning::down_columns ? line_groups : tiles, across);
  const dim3 block(warp_size, static_cast<unsigned>(plan.warp_tiles));
  if constexpr (!tuning::down_columns && has_interleaved_rows_kernel<Reduction, In, Out>) {
    constexpr int rows = interleaved_rows<Reduction, In>;
    if ((detail::is_column_major(in) || detail::is_column_major(out)) && in.rows >= rows) {
      const auto layout = detail::interleaved_rows_layout<rows>(tuning::layout(plan));
      size_t shared_bytes = 0;
      KERF_DETAIL_TRY(device_attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin, shared_bytes));
      if (layout.bytes() <= shared_bytes) {
        return detail::launch_own(interleaved_rows_kernel<Reduction, In, Out, rows>,
                                  window_grid(divide_up<size_t>(in.rows, rows), tiles), dim3(block.x, block.y, rows),
                                  layout, on_stream, in, out, reduction, plan, from, tiles);
      }
    }
  }
  using transposed = warp_transposed_access<In, Out, tuning::items_per_thread>;
  if constexpr (tuning::down_columns && transposed::takes_types) {
    const auto layout = detail::scanning_window_layout<tuning, In, Out, true>(plan, block.y);
    if ((transposed::helps(in) || transposed::helps(out)) && layout.bytes() <= bytes_without_opting_in) {
      return detail::launch_own(scanning_window_kernel<Reduction, In, Out, Lanes, true>, grid, block, layout, on_stream,
                                in, out, reduction, plan, from, across);
    }
  }
  return detail::launch_own(scanning_window_kernel<Reduction, In, Out, Lanes, false>, grid, block,
                            detail::scanning_window_layout<tuning, In, Out, false>(plan, block.y), on_stream, in, out,
                            reduction, plan, from, across);
}

/// A call of the staged kernel on an image that is not empty: along its rows, and with `Box` then down its columns.
/// `out` takes the windows from column `from` on.
template <bool Box, class Reduction, class In, class Out>
class staged_windows {
  using planner = staged_planner<In, typename Reduction::accumulator, Out, Box>;

 public:
  staged_windows(plane<const In> in, plane<Out> out, size_t from, const Reduction& reduction, window_reach along,
                 window_reach down = 0)
      : in_(in), out_(out), reduction_(reduction), planner_(in, out, from, along, down, reduction.border) {}

  [[nodiscard]] bool applies() const { return planner::takes_types && planner_.applies(); }

  /// Call this only if `applies()`.
  status launch([[maybe_unused]] launch_stream on_stream) {
    if constexpr (planner::takes_types) {
      auto reduction = reduction_.with_transform(reduction_.transform);
      const staged_plan plan = planner_.plan();
      return detail::launch_own(
          staged_window_kernel<decltype(reduction), In, Out, Box, planner::threads>,
          plan.out.down ? window_grid(plan.y.tiles, plan.x.tiles) : window_grid(plan.x.tiles, plan.y.tiles),
          planner::threads, plan.layout<Box>(), on_stream, in_, out_, reduction, plan);
    } else {
      return {};
    }
  }

 private:
  plane<const In> in_;
  plane<Out> out_;
  Reduction reduction_;
  planner planner_;
};

/// Reduces along the rows of an image that is not empty. `out` takes the windows from column `from` on.
template <class Reduction, class In, class Out>
status reduce_rows(plane<const In> in, plane<Out> out, size_t from, const Reduction& reduction, window_reach reach,
                   launch_stream on_stream) {
  staged_windows<false, Reduction, In, Out> staged(in, out, from, reduction, reach);
  if (staged.applies()) return staged.launch(on_stream);
  return detail::launch_scanning_kernel<row_lanes>(in, out, from, reduction, reach, on_stream);
}

/// Reduces down the columns of an image that is not empty. `out` takes the windows from row `from` on.
template <class Reduction, class In, class Out>
status reduce_columns(plane<const In> in, plane<Out> out, size_t from, const Reduction& reduction, window_reach reach,
                      launch_stream on_stream) {
  // A staged tile has few rows, so with windows taller than this, many tiles read each row. The scanning kernel is then
  // faster, but only at its best: for a plain sum, with outputs of 4 bytes or more, and a column for each lane.
  constexpr unsigned tallest_overlap = 48;
  const bool scans_faster = window_tuning<Reduction, In, column_lanes>::plain_sum && sizeof(Out) >= 4 &&
                            in.cols >= warp_size && reach.before + reach.after > tallest_overlap;
  if (!scans_faster) {
    staged_windows<false, Reduction, In, Out> staged(in.transposed(), out.transposed(), from, reduction, reach);
    if (staged.applies()) return staged.launch(on_stream);
  }
  return detail::launch_scanning_kernel<column_lanes>(in.transposed(), out.transposed(), from, reduction, reach,
                                                      on_stream);
}

}  // namespace
}  // namespace kerf::detail
