// The staged kernel, for short windows. A block copies a tile and its halo into shared memory, reduces it there, and
// copies the results out. So any strides and any width are the same work, and a box needs no second launch.
//
// device_staged_plan.cuh plans the tiles, tile/rectangle.cuh copies them, and device_staged_pass.cuh reduces them.
#pragma once

#include <kerf/arch/debug_builds.cuh>
#include <kerf/arch/dependent_launch.cuh>
#include <kerf/window/device_staged_plan.cuh>

namespace kerf::detail {

/// The 32-bit shared addresses of a block's buffers.
struct staged_buffers {
  int input;
  int row_results;
  int output;
  int totals;
};

template <bool Box>
KERF_DETAIL_DEVICE staged_buffers carve_staged_buffers(const staged_plan& plan) {
  const auto address = [](span<byte> buffer) { return shared_address_of(buffer.data()); };
  if constexpr (Box) {
    const auto [input_or_output, row_results, totals] = plan.layout<Box>().carve();
    const int tile = address(cuda::std::get<0>(input_or_output));
    return {tile, address(row_results), tile, address(totals)};
  } else {
    const auto [input, output, totals] = plan.layout<Box>().carve();
    return {address(input), 0, address(output), address(totals)};
  }
}

/// The copy of a tile's results out of the `buffer`.
template <int Threads, class Out>
KERF_DETAIL_DEVICE tile_transfer<Threads, Out> target_of_tile(const staged_plan& plan, plane<Out> out, unsigned tile_x,
                                                              unsigned tile_y, int buffer) {
  Out* const corner = &out(plan.y.first_output(tile_y), plan.x.first_output(tile_x));
  return {plan.out, corner, plan.x.extent(tile_x).outputs, plan.y.extent(tile_y).outputs, buffer, 0, 0};
}

namespace {

/// The threads on a multiprocessor at once, which sets the registers that each may have.
template <class A, bool Box>
inline constexpr int resident_window_threads = sizeof(A) <= 4 ? (Box ? 1024 : 768) : 512;

/// A block takes one tile. Neighbouring blocks take neighbours in the output's memory.
template <class Reduction, class In, class Out, bool Box, int Threads>
__global__ void __launch_bounds__(
    Threads, KERF_DETAIL_RESIDENT_BLOCKS(resident_window_threads<typename Reduction::accumulator, Box> / Threads))
    staged_window_kernel(plane<const In> in, plane<Out> out, Reduction reduction, staged_plan plan) {
  await_previous_kernel();
  assume_flat_block();
  using accumulator = typename Reduction::accumulator;
  const unsigned fast = blockIdx.x;
  const unsigned slow = (blockIdx.z * gridDim.y) + blockIdx.y;
  const unsigned tile_x = plan.out.down ? slow : fast;
  const unsigned tile_y = plan.out.down ? fast : slow;
  if (tile_x >= plan.x.tiles || tile_y >= plan.y.tiles) return;
  const staged_extent x = plan.x.extent(tile_x);
  // If the carve is moved up or down, ptxas 13.0 saves registers at the cost of 1% more instructions for floats.
  const staged_buffers shared = detail::carve_staged_buffers<Box>(plan);
  const staged_extent y = plan.y.extent(tile_y);
  const size_t left = plan.x.first_output(tile_x);
  const size_t top = plan.y.first_output(tile_y);

  const int rows = y.high - y.low;
  const tile_transfer<Threads, const In> source(plan.in,
                                                &in(top - as_index(-y.low), plan.x.from + left - as_index(-x.low)),
                                                x.high - x.low, rows, shared.input, plan.x.halo_before + x.low, 0);
  source.move();
  const shared_lines<In> items = source.rows().from(0, -x.low);
  const auto target = detail::target_of_tile<Threads>(plan, out, tile_x, tile_y, shared.output);
  const shared_lines<Out> results = target.rows();
  // Each pass begins with a barrier.
  if constexpr (Box) {
    const auto row_results =
        shared_lines<accumulator>{shared.row_results, plan.row_results_pitch, int{sizeof(accumulator)}}.from(
            plan.y.halo_before, 0);
    staged_pass<Threads, Reduction, In, accumulator>(reduction, plan.x.pass, x, rows, items, row_results.from(y.low, 0),
                                                     shared.totals)
        .reduce();
    auto down = reduction.without_transform();
    staged_pass<Threads, decltype(down), accumulator, Out>(down, plan.y.pass, y, x.outputs, row_results.transposed(),
                                                           results.transposed(), shared.totals)
        .reduce();
  } else {
    staged_pass<Threads, Reduction, In, Out>(reduction, plan.x.pass, x, rows, items, results, shared.totals).reduce();
  }
  this_block().sync();  // a thread stores what others have written
  if constexpr (Box && sizeof(In) < 4) {
    // These passes need every register. So the target is found afresh, or its addresses would be spilled around them.
    detail::target_of_tile<Threads>(plan, out, kept_in_register(tile_x), kept_in_register(tile_y), shared.output)
        .move();
  } else {
    target.move();
  }
}

}  // namespace
}  // namespace kerf::detail
