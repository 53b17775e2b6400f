// The scanning kernel, which reduces windows of any length along the rows of an image or down its columns.
#pragma once

#include <kerf/arch/debug_builds.cuh>
#include <kerf/group/groups.cuh>
#include <kerf/runtime/launcher.cuh>
#include <kerf/window/device_crossing.cuh>
#include <kerf/window/device_grid.cuh>
#include <kerf/window/tile.cuh>

namespace kerf::detail {

/// A warp takes a stretch of one row, or of 32 columns. These are its lanes to a line.
inline constexpr int row_lanes = warp_size;
inline constexpr int column_lanes = 1;

/// The best of sweeps on an H100 over 8192 x 8192 floats, summed in float and in double, and their maximum.
template <class Recipe, class In, int Lanes>
struct window_tuning {
  static constexpr bool down_columns = Lanes == column_lanes;
  static constexpr size_t item_bytes = larger(sizeof(In), sizeof(typename Recipe::accumulator));
  static constexpr bool plain_sum = cuda::std::is_same_v<typename Recipe::total, typename Recipe::accumulator>;

  struct shape {
    int piece;   // along a row it is twice an odd number, which spreads the lanes' pieces over the banks
    int blocks;  // on a multiprocessor at once, which sets the registers that a thread may have
  };

  static constexpr shape choose() {
    if (item_bytes > 8) return {item_bytes <= 16 ? 6 : 2, 1};
    if (down_columns) return {plain_sum ? (item_bytes <= 4 ? 20 : 16) : 12, item_bytes <= 4 ? 3 : 2};
    if (!plain_sum) return item_bytes <= 4 ? shape{14, 6} : shape{10, 4};
    return {item_bytes <= 4 ? 18 : 10, 8};
  }

  static constexpr int piece = choose().piece;
  static constexpr int blocks = choose().blocks;
  static constexpr int warps = down_columns ? 8 : 4;
  static constexpr int lines = warp_size / Lanes;

  __host__ __device__ static constexpr auto layout(const window_plan& plan) {
    return detail::window_layout<typename Recipe::accumulator, typename Recipe::total>(plan, lines, !down_columns);
  }
};

/// The rows that a block takes where they lie side by side. Eight fill a sector better, if they leave a thread as many
/// registers as it has in the other kernel.
template <class Recipe, class In, class Tuning = window_tuning<Recipe, In, row_lanes>>
inline constexpr int lines_in_sector = Tuning::item_bytes <= 4 && Tuning::blocks >= 8 ? 8 : 4;

/// Wider items fill a good part of a sector even one at a time.
template <class Recipe, class In, class Out>
inline constexpr bool has_side_by_side_kernel =
    larger(window_tuning<Recipe, In, row_lanes>::item_bytes, sizeof(Out)) <= 8;

namespace {

/// Reduces windows along the rows of `in`, which for columns is an image's transpose. `out` takes those from item
/// `from` of each row on. A block takes one tile of a few neighbouring lines. The grid's x runs along memory, and its
/// y and z count to `across`.
/// With `Crosses`, shared memory also has a buffer for each warp, and lines that lie along memory go through it.
template <class Recipe, class In, class Out, int Lanes, bool Crosses, class Tuning = window_tuning<Recipe, In, Lanes>>
__global__ void __launch_bounds__(Tuning::warps* warp_size, KERF_DETAIL_RESIDENT_BLOCKS(Tuning::blocks))
    window_kernel(plane<const In> in, plane<Out> out, Recipe recipe, window_plan plan, size_t from, size_t across) {
  const size_t y = (size_t{blockIdx.z} * gridDim.y) + blockIdx.y;
  if (y >= across) return;
  const unsigned line = Lanes == warp_size ? 0 : threadIdx.x / Lanes;
  const size_t wanted = ((Tuning::down_columns ? blockIdx.x : y) * Tuning::lines) + line;
  const size_t first = (Tuning::down_columns ? y : blockIdx.x) * static_cast<size_t>(plan.tile);
  // A lane past the last line still has barriers to meet. It repeats that line, and writes nothing.
  const size_t row = Tuning::lines == 1 ? wanted : smaller(wanted, in.rows - 1);
  const stretch_place own = {static_cast<int>(threadIdx.y), static_cast<int>(threadIdx.x - (line * Lanes))};
  const window_storage storage(Tuning::layout(plan).carve(), plan, static_cast<int>(line), Tuning::lines);
  const auto reduce = [&](auto crossed) {
    window_tile<Recipe, Tuning::piece, Lanes, In, Out, whole_block, decltype(crossed)>(
        this_block(), recipe, plan, own, storage, {&in(row, 0), in.col_stride, in.cols},
        {&out(row, 0), out.col_stride, out.cols}, first, from, row == wanted, crossed)
        .reduce();
  };
  if constexpr (Crosses) {
    using crossed = crossed_lines<In, Out, Tuning::piece>;
    const size_t offset =
        detail::round_up<size_t>(Tuning::layout(plan).bytes(), vector_bytes) + (threadIdx.y * crossed::warp_bytes);
    reduce(crossed(in.from(wanted - line, from + first), out.from(wanted - line, first), dynamic_shared() + offset));
  } else {
    reduce(uncrossed_lines{});
  }
}

/// The same along rows that lie side by side in memory. A block takes `Lines` of them, and each gets the same bits.
template <class Recipe, class In, class Out, int Lines, class Tuning = window_tuning<Recipe, In, row_lanes>>
__global__ void __launch_bounds__(Lines* Tuning::warps* warp_size, 1)
    side_by_side_kernel(plane<const In> in, plane<Out> out, Recipe recipe, window_plan plan, size_t from,
                        size_t tiles) {
  using shared = lines_side_by_side<Lines, Tuning::warps>;
  const size_t tile = (size_t{blockIdx.z} * gridDim.y) + blockIdx.y;
  if (tile >= tiles) return;
  const auto layout = Tuning::layout(plan);
  const int pitch = shared::pitch_for(layout.bytes());
  const shared lines(detail::is_column_major(in), detail::is_column_major(out), pitch);
  const window_storage storage(layout.carve({dynamic_shared() + (threadIdx.z * as_index(pitch)), layout.bytes()}), plan,
                               0, 1);
  // As above, the last line is repeated.
  const auto wanted = [&](bool reads) {
    return (size_t{blockIdx.x} * Lines) + detail::as_index(lines.served_line(reads));
  };
  const auto row = [&](bool reads) { return smaller(wanted(reads), in.rows - 1); };
  window_tile<Recipe, Tuning::piece, row_lanes, In, Out, whole_block, shared>(
      this_block(), recipe, plan, {static_cast<int>(threadIdx.y), static_cast<int>(threadIdx.x)}, storage,
      {&in(row(true), 0), in.col_stride, in.cols}, {&out(row(false), 0), out.col_stride, out.cols},
      tile * static_cast<size_t>(plan.tile), from, row(false) == wanted(false), lines)
      .reduce();
}

/// Shares a line's segments out evenly among tiles of at most `most_stretches`, and drops stretches that would idle.
inline window_plan plan_evenly(size_t size, window_reach reach, int stretch_size, int most_stretches) {
  const window_plan widest(reach, stretch_size, most_stretches);
  const auto segment = static_cast<size_t>(widest.cuts.length);
  const size_t tiles = divide_up(size, static_cast<size_t>(widest.tile));
  const auto tile = static_cast<int>(divide_up(divide_up(size, segment), tiles) * segment);
  return {reach, stretch_size, divide_up(tile, stretch_size * widest.rounds)};
}

template <int Lanes, class Recipe, class In, class Out>
status launch_windows(plane<const In> in, plane<Out> out, size_t from, const Recipe& recipe, window_reach reach,
                      cudaStream_t on_stream) {
  using tuning = window_tuning<Recipe, In, Lanes>;
  const window_plan plan =
      plan_evenly(out.cols, useful_reach(reach, in.cols, recipe.border), Lanes * tuning::piece, tuning::warps);
  const size_t tiles = divide_up(out.cols, static_cast<size_t>(plan.tile));
  const size_t bundles = divide_up<size_t>(in.rows, tuning::lines);
  const size_t across = tuning::down_columns ? tiles : bundles;
  const dim3 grid = grid_of(tuning::down_columns ? bundles : tiles, across);
  const dim3 block(warp_size, static_cast<unsigned>(plan.stretches));
  if constexpr (!tuning::down_columns && has_side_by_side_kernel<Recipe, In, Out>) {
    constexpr int lines = lines_in_sector<Recipe, In>;
    if ((detail::is_column_major(in) || detail::is_column_major(out)) && in.rows >= lines) {
      const auto layout = kerf::array<byte, vector_bytes>(
          lines * lines_side_by_side<lines, tuning::warps>::pitch_for(tuning::layout(plan).bytes()));
      size_t shared_bytes = 0;
      KERF_DETAIL_TRY(device_attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin, shared_bytes));
      if (layout.bytes() <= shared_bytes) {
        return detail::launch_own(side_by_side_kernel<Recipe, In, Out, lines>,
                                  grid_of(divide_up<size_t>(in.rows, lines), tiles), dim3(block.x, block.y, lines),
                                  layout, on_stream, in, out, recipe, plan, from, tiles);
      }
    }
  }
  using crossed = crossed_lines<In, Out, tuning::piece>;
  if constexpr (tuning::down_columns && crossed::possible) {
    const auto layout =
        kerf::layout(tuning::layout(plan), kerf::array<byte, vector_bytes>(block.y * crossed::warp_bytes));
    if ((crossed::suits(in) || crossed::suits(out)) && layout.bytes() <= bytes_without_opting_in) {
      return detail::launch_own(window_kernel<Recipe, In, Out, Lanes, true>, grid, block, layout, on_stream, in, out,
                                recipe, plan, from, across);
    }
  }
  return detail::launch_own(window_kernel<Recipe, In, Out, Lanes, false>, grid, block, tuning::layout(plan), on_stream,
                            in, out, recipe, plan, from, across);
}

}  // namespace
}  // namespace kerf::detail
