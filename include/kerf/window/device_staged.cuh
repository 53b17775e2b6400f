// The kernel for short windows, which stages a tile in shared memory. There any strides and any width are the same
// work, and a box needs no second launch.
//
// tiling.cuh plans the tiles on the host, common/transfer.cuh moves them, and pieces.cuh reduces them.
#pragma once

#include <kerf/arch/debug_builds.cuh>
#include <kerf/window/device_grid.cuh>
#include <kerf/window/device_tiling.cuh>

namespace kerf::detail {
namespace {

/// The threads on a multiprocessor at once, which sets the registers that each may have.
template <class A, bool Box>
inline constexpr int resident_window_threads = sizeof(A) <= 4 ? (Box ? 1024 : 768) : 512;

/// A block takes one tile. Neighbouring blocks take neighbours in the output's memory.
template <class Recipe, class In, class Out, bool Box, int Threads>
__global__ void __launch_bounds__(
    Threads, KERF_DETAIL_RESIDENT_BLOCKS(resident_window_threads<typename Recipe::accumulator, Box> / Threads))
    staged_window_kernel(plane<const In> in, plane<Out> out, Recipe recipe, staged_plan plan) {
  using accumulator = typename Recipe::accumulator;
  const unsigned fast = blockIdx.x;
  const unsigned slow = (blockIdx.z * gridDim.y) + blockIdx.y;
  const unsigned tile_x = plan.out.down ? slow : fast;
  const unsigned tile_y = plan.out.down ? fast : slow;
  if (tile_x >= plan.x.tiles || tile_y >= plan.y.tiles) return;
  const tile_extent x = plan.x.extent(tile_x);
  const tile_extent y = plan.y.extent(tile_y);
  const size_t left = plan.x.first_output(tile_x);
  const size_t top = plan.y.first_output(tile_y);
  const int first = dynamic_shared_address();
  const int second = first + plan.second_offset;
  const int totals = first + plan.totals_offset;

  const int rows = y.high - y.low;
  const tile_transfer<Threads, const In> source(plan.in,
                                                &in(top - as_index(-y.low), plan.x.from + left - as_index(-x.low)),
                                                x.high - x.low, rows, first, plan.x.lead + x.low, 0);
  source.move();
  const shared_lines<In> items = source.rows().from(0, -x.low);
  const tile_transfer<Threads, Out> target(plan.out, &out(top, left), x.outputs, y.outputs, Box ? first : second, 0, 0);
  if constexpr (Box) {
    const auto between =
        shared_lines<accumulator>{second, plan.between_pitch, int{sizeof(accumulator)}}.from(plan.y.lead, 0);
    piece_windows<Threads, Recipe, In, accumulator>(recipe, plan.x.pass, x, rows, items, between.from(y.low, 0), totals)
        .reduce();
    auto down = recipe.with(unchanged{});
    piece_windows<Threads, decltype(down), accumulator, Out>(down, plan.y.pass, y, x.outputs, between.transposed(),
                                                             target.rows().transposed(), totals)
        .reduce();
  } else {
    piece_windows<Threads, Recipe, In, Out>(recipe, plan.x.pass, x, rows, items, target.rows(), totals).reduce();
  }
  __syncthreads();  // a thread stores what others have written
  target.move();
}

/// Reduces the windows of an image that is not empty along its rows, and with `Box` then down its columns. `out` takes
/// those from column `from` on.
template <bool Box, class Recipe, class In, class Out>
class staged_windows {
  using planner = tile_planner<In, typename Recipe::accumulator, Out, Box>;

 public:
  staged_windows(plane<const In> in, plane<Out> out, size_t from, const Recipe& recipe, window_reach along,
                 window_reach down = 0)
      : in_(in), out_(out), recipe_(recipe), planner_(in, out, from, along, down, recipe.border) {}

  [[nodiscard]] bool suits() const { return planner::takes_types && planner_.suits(); }

  /// Only where it suits.
  status launch([[maybe_unused]] cudaStream_t on_stream) {
    if constexpr (planner::takes_types) {
      auto recipe = recipe_.with(recipe_.transform);
      const staged_plan plan = planner_.plan();
      return detail::launch_own(
          staged_window_kernel<decltype(recipe), In, Out, Box, planner::threads>,
          plan.out.down ? grid_of(plan.y.tiles, plan.x.tiles) : grid_of(plan.x.tiles, plan.y.tiles), planner::threads,
          kerf::array<byte, vector_bytes>(plan.bytes), on_stream, in_, out_, recipe, plan);
    } else {
      return {};
    }
  }

 private:
  plane<const In> in_;
  plane<Out> out_;
  Recipe recipe_;
  planner planner_;
};

}  // namespace
}  // namespace kerf::detail
