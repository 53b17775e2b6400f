// The sizes and the shared memory of the scanning algorithm, which tile.cuh explains.
#pragma once

#include <kerf/memory/layout.cuh>
#include <kerf/window/line.cuh>
#include <kerf/window/segment_scan.cuh>

namespace kerf::detail {

/// How a group walks a line. A tile is a whole number of segments. The group reduces it in one round, unless a single
/// segment is longer than all its warp tiles together.
struct window_plan {
  int before;
  int after;
  even_segments segments;
  int warp_tile_size;
  int warp_tiles;
  int tile;
  int rounds;

  __host__ __device__ constexpr window_plan(window_reach reach, int items_in_warp_tile, int warp_tile_count)
      : before(static_cast<int>(reach.before)),
        after(static_cast<int>(reach.after)),
        segments(larger(round_up(before + after, 2), 2)),
        warp_tile_size(items_in_warp_tile),
        warp_tiles(warp_tile_count),
        tile(larger(round_size() / segments.length, 1) * segments.length),
        rounds(divide_up(segments.length, round_size())) {}

  [[nodiscard]] __host__ __device__ constexpr int round_size() const { return warp_tiles * warp_tile_size; }
};

/// The shared memory for `lines` lines at once. First comes the buffer in which lanes exchange items between striped
/// and blocked order, if they do. Then come the totals: two for each warp tile, and the carries between rounds.
template <class A, class Total>
__host__ __device__ constexpr auto window_layout(const window_plan& plan, int lines, bool transposes) {
  return kerf::layout(
      kerf::array<A, larger<size_t>(alignof(A), vector_bytes)>(transposes ? plan.round_size() * lines : 0),
      kerf::array<Total>(((2 * plan.warp_tiles) + plan.rounds + 1) * lines));
}

/// One line's share of a carved window_layout. The lines are interleaved, so that neighbours use different banks.
template <class A, class Total>
class window_storage {
 public:
  KERF_DETAIL_DEVICE window_storage(const cuda::std::tuple<span<A>, span<Total>>& carved, const window_plan& plan,
                                    int line, int lines)
      : buffer_(cuda::std::get<0>(carved).data()),
        totals_(cuda::std::get<1>(carved).data()),
        line_(line),
        lines_(lines),
        warp_tiles_(plan.warp_tiles) {}

  [[nodiscard]] KERF_DETAIL_DEVICE A* buffer(int warp_tile, int warp_tile_size) const {
    return buffer_ + (((warp_tile * lines_) + line_) * warp_tile_size);
  }

  /// The total that a warp tile posts for the later ones of the same round.
  template <bool Reverse>
  [[nodiscard]] KERF_DETAIL_DEVICE Total& posted(int warp_tile) const {
    return total((2 * warp_tile) + (Reverse ? 1 : 0));
  }

  /// The total of the rounds that come before this one in scan order. The next forward carry is written while this one
  /// is read, so that carry is double-buffered.
  template <bool Reverse>
  [[nodiscard]] KERF_DETAIL_DEVICE Total& carry_into(int round) const {
    return total((2 * warp_tiles_) + (Reverse ? 2 + round : round & 1));
  }

 private:
  [[nodiscard]] KERF_DETAIL_DEVICE Total& total(int i) const { return totals_[(i * lines_) + line_]; }

  A* buffer_;
  Total* totals_;
  int line_;
  int lines_;
  int warp_tiles_;
};

}  // namespace kerf::detail
