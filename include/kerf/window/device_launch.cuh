// Chooses the kernel for one pass over an image, and launches it.
//
// The staged kernel takes short windows, and the scanning kernel all others. Only sizes, types and the device decide
// that, and never strides or addresses, because the two kernels round floats differently.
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

/// Launches the scanning kernel with a block for each tile of each group of lines.
template <class Tuning, class Io, class Reduction, class In, class Out>
status launch_window_tiles(plane<const In> in, plane<Out> out, size_t from, const Reduction& reduction,
                           const window_plan& plan, launch_stream on_stream) {
  constexpr int lines = Io::thread::lines;
  const size_t tiles = divide_up(out.cols, static_cast<size_t>(plan.tile));
  const size_t line_groups = divide_up<size_t>(in.rows, lines);
  const size_t across = lines == 1 ? line_groups : tiles;
  return detail::launch_own(
      scanning_window_kernel<Tuning, Io, Reduction, In, Out>, window_grid(lines == 1 ? tiles : line_groups, across),
      detail::as_index(plan.warp_tiles * Io::thread::threads), detail::scanning_layout<Io, Reduction>(plan), on_stream,
      in, out, reduction, plan, from, across);
}

/// Reduces along the rows of `in` with the scanning kernel. `out` takes the windows from item `from` of each row on.
/// The strides choose how the kernel loads and stores, which does not change its results.
template <int Lanes, class Reduction, class In, class Out>
status launch_scanning_kernel(plane<const In> in, plane<Out> out, size_t from, const Reduction& reduction,
                              window_reach reach, launch_stream on_stream) {
  using tuning = window_tuning<Reduction, In, Lanes>;
  using thread = typename tuning::thread;
  const window_plan plan = plan_window_tiles(out.cols, clamped_reach(reach, in.cols, reduction.border),
                                             thread::warp_tile_size, tuning::warp_tiles);
  if constexpr (tuning::down_columns) {
    using transposing = transposing_io<thread, In, Out>;
    if constexpr (transposing::takes_types) {
      if ((transposing::helps(in) || transposing::helps(out)) &&
          detail::scanning_layout<transposing, Reduction>(plan).bytes() <= bytes_without_opting_in) {
        return detail::launch_window_tiles<tuning, transposing>(in, out, from, reduction, plan, on_stream);
      }
    }
  } else if constexpr (larger(tuning::item_bytes, sizeof(Out)) <= 8) {
    // On an H100, sums of 1,025 samples from 8 interleaved microphones are 5.7 times as fast this way. Wider items use
    // a good part of a sector even one at a time.
    using interleaved = line_io<typename tuning::interleaved_thread, In, Out>;
    if ((detail::is_column_major(in) || detail::is_column_major(out)) && in.rows >= interleaved::thread::lines) {
      device_facts device;
      KERF_DETAIL_TRY(read_device(device));
      if (detail::scanning_layout<interleaved, Reduction>(plan).bytes() <= device.shared_bytes) {
        return detail::launch_window_tiles<tuning, interleaved>(in, out, from, reduction, plan, on_stream);
      }
    }
  }
  return detail::launch_window_tiles<tuning, line_io<thread, In, Out>>(in, out, from, reduction, plan, on_stream);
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
      const staged_plan plan = planner_.plan();
      return detail::launch_own(
          staged_window_kernel<Reduction, In, Out, Box, planner::threads>,
          plan.out.down ? window_grid(plan.y.tiles, plan.x.tiles) : window_grid(plan.x.tiles, plan.y.tiles),
          planner::threads, plan.layout<Box>(), on_stream, in_, out_, reduction_, plan);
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

/// `scans_sooner` and `reduce_columns` keep a window staged if its two sides together are no longer than this.
inline constexpr unsigned short_overlap = 48;

/// Whether an image is so small that the latency of one tile decides, and the scanning kernel's is lower. On an H200 it
/// saves up to a fifth of the time of a sum. Short windows in several rows stay staged: they would gain little,
/// and take twice as long in a column-major image.
template <class Reduction, class In>
bool scans_sooner(size_t rows, size_t cols, window_reach reach, size_t multiprocessors) {
  constexpr size_t warps_in_multiprocessor = 8;
  const size_t warps = rows * divide_up<size_t>(cols, window_tuning<Reduction, In, row_lanes>::thread::warp_tile_size);
  const bool is_small = cols >= warp_size && warps <= warps_in_multiprocessor * multiprocessors;
  return is_small && Reduction::plain_sum && sizeof(In) > 1 &&
         (rows == 1 || reach.before + reach.after > short_overlap);
}

/// Reduces along the rows of an image that is not empty. `out` takes the windows from column `from` on.
template <class Reduction, class In, class Out>
status reduce_rows(plane<const In> in, plane<Out> out, size_t from, const Reduction& reduction, window_reach reach,
                   launch_stream on_stream) {
  device_facts device;
  KERF_DETAIL_TRY(read_device(device));
  if (!detail::scans_sooner<Reduction, In>(out.rows, out.cols, reach, device.multiprocessors)) {
    staged_windows<false, Reduction, In, Out> staged(in, out, from, reduction, reach);
    if (staged.applies()) return staged.launch(on_stream);
  }
  return detail::launch_scanning_kernel<row_lanes>(in, out, from, reduction, reach, on_stream);
}

/// Reduces down the columns of an image that is not empty. `out` takes the windows from row `from` on.
template <class Reduction, class In, class Out>
status reduce_columns(plane<const In> in, plane<Out> out, size_t from, const Reduction& reduction, window_reach reach,
                      launch_stream on_stream) {
  // A staged tile has few rows, so with tall windows many tiles read each row. The scanning kernel is then faster, but
  // only at its best: for a plain sum, with outputs of 4 bytes or more, and a column for each lane.
  const bool scans_faster =
      Reduction::plain_sum && sizeof(Out) >= 4 && in.cols >= warp_size && reach.before + reach.after > short_overlap;
  if (!scans_faster) {
    staged_windows<false, Reduction, In, Out> staged(in.transposed(), out.transposed(), from, reduction, reach);
    if (staged.applies()) return staged.launch(on_stream);
  }
  return detail::launch_scanning_kernel<column_lanes>(in.transposed(), out.transposed(), from, reduction, reach,
                                                      on_stream);
}

}  // namespace
}  // namespace kerf::detail
