// How block_window reduces a range: tile after tile, with as many warps as its cells have room for.
#pragma once

#include <kerf/window/tile.cuh>

namespace kerf::detail {

/// How a group of any size uses its cells.
template <class A>
struct block_window_tuning {
  /// As many items a thread as fit the 64 registers that `__launch_bounds__(1024)` leaves, with hardly a spill.
  static constexpr int items_per_thread = sizeof(A) <= 4 ? 10 : (sizeof(A) <= 8 ? 6 : 2);

  /// The warps that window_cells makes room for.
  static constexpr int warps = 8;

  template <int Lanes>
  using thread = window_thread<A, items_per_thread, Lanes, 1>;

  /// What each further warp takes.
  static constexpr size_t warp_bytes = thread<warp_size>::buffer_bytes + (2 * sizeof(maybe<A>));

  /// Enough for any operator at any address. The largest needs are those of a wide group, which exchanges many items,
  /// and of a single thread, which keeps many carries.
  __host__ __device__ static constexpr size_t least_bytes(int radius) {
    const auto wide = detail::window_layout<thread<warp_size>, maybe<A>>({radius, warp_size * items_per_thread, warps});
    const auto narrow = detail::window_layout<thread<1>, maybe<A>>({radius, items_per_thread, 1});
    return larger(wide.bytes(), narrow.bytes()) + base_alignment - 1;
  }
};

/// Fails to compile, or traps, if a sum of integers could wrap in a `Total` of 8 or 16 bits: a cell, or an output.
template <class Total, class In, class Reduction>
KERF_DETAIL_DEVICE void require_sums_fit([[maybe_unused]] span<const In> in, [[maybe_unused]] window_reach reach,
                                         [[maybe_unused]] Reduction reduction) {
  if constexpr (cuda::std::is_integral_v<typename Reduction::accumulator> && is_narrow_integer<Total>) {
    using item = plain<decltype(reduction.transform(in[0]))>;
    static_assert(has_room_for_sums<Total, item>,
                  "kerf: these window sums could wrap in the type of the cells or the output; use a wider one, or "
                  "pass a sum as kerf::op if they are known to fit or are meant to wrap");
    if constexpr (cuda::std::is_integral_v<item>) {
      const size_t summed = items_in_window(reach, in.size(), reduction.border);
      detail::require(summed <= detail::most_summed<Total, item>(),
                      "kerf: a window of %lld items could wrap in 16 bits; use wider cells and a wider output, or "
                      "pass a sum as kerf::op if the sums are known to fit\n",
                      summed);
    }
  }
}

/// Reduces all windows of `in`, with `Lanes` threads to a warp tile. Collective. Each tile ends with a barrier.
template <int Lanes, class Group, class A, class In, class Out, class Reduction>
KERF_DETAIL_DEVICE void reduce_window_tiles(const Group& group, span<A> cells, window_reach reach, span<const In> in,
                                            span<Out> out, const Reduction& reduction) {
  using tuning = block_window_tuning<A>;
  using thread = typename tuning::template thread<Lanes>;
  const size_t spare_warps =
      (cells.size_bytes() - tuning::least_bytes(static_cast<int>(reach.furthest()))) / tuning::warp_bytes;
  const size_t room = (tuning::warps + spare_warps) * (warp_size / Lanes);
  const auto warp_tiles = static_cast<int>(smaller(static_cast<size_t>(group.num_threads() / Lanes), room));
  const window_plan plan(clamped_reach(reach, in.size(), reduction.border), thread::warp_tile_size, warp_tiles);

  const auto bytes = cuda::std::as_writable_bytes(cells);
  const auto shared = detail::window_layout<thread, typename Reduction::total>(plan).carve(
      bytes.subspan(padding_to(bytes.data(), base_alignment)));
  tile_of_lines<In, Out> tile = {detail::as_plane(in), detail::as_plane(out), 0, 0};
  KERF_DETAIL_NO_UNROLL
  for (; tile.first < in.size(); tile.first += static_cast<size_t>(plan.tile)) {
    window_tile<line_io<thread, In, Out>, Reduction, Group>(group, shared, plan, reduction, tile).reduce();
  }
}

}  // namespace kerf::detail
