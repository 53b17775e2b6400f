// What a window call computes, how its threads walk a line, and the shared memory that they need.
#pragma once

#include <kerf/memory/layout.cuh>
#include <kerf/window/line.cuh>
#include <kerf/window/segment_scan.cuh>

namespace kerf::detail {

/// Keeps the carries of one segment within a block's shared memory.
inline constexpr int max_window_radius = 1 << 16;

/// What to compute, in the accumulator type `A`. `Centred` windows have a radius, which spares a kernel a little work.
template <class A, bool Centred, class Op, class Transform>
struct window_recipe {
  static constexpr bool centred = Centred;
  using accumulator = A;
  using joiner = total_op<A, Op>;
  using total = typename joiner::total;

  joiner op;
  Transform transform;
  border_rule border;

  /// The same with another transform, for a kernel that gains nothing from centred windows.
  template <class Other>
  [[nodiscard]] __host__ __device__ window_recipe<A, false, Op, Other> with(Other other) const {
    return {op, other, border};
  }
};

template <class A, bool Centred, class... Options>
__host__ __device__ auto make_window_recipe(const Options&... options) {
  static_assert(is_copied_as_bytes<A>, "kerf: a window's accumulator must be trivially copyable");
  auto op = detail::option_or<op_option>(sum{}, options...);
  auto transform = detail::option_or<transform_option>(unchanged{}, options...);
  return window_recipe<A, Centred, decltype(op), decltype(transform)>{
      {op}, transform, detail::option_or<border_option>(border_rule::skip, options...)};
}

/// How a group walks a line. A tile is a whole number of segments. The group takes it in one round, unless a single
/// segment is longer than all its stretches.
struct window_plan {
  int before;
  int after;
  even_segments cuts;
  int stretch_size;
  int stretches;
  int tile;
  int rounds;

  __host__ __device__ constexpr window_plan(window_reach reach, int items_in_stretch, int stretch_count)
      : before(static_cast<int>(reach.before)),
        after(static_cast<int>(reach.after)),
        cuts(larger(round_up(before + after, 2), 2)),
        stretch_size(items_in_stretch),
        stretches(stretch_count),
        tile(larger(round_size() / cuts.length, 1) * cuts.length),
        rounds(divide_up(cuts.length, round_size())) {}

  [[nodiscard]] __host__ __device__ constexpr int round_size() const { return stretches * stretch_size; }
};

/// The shared memory for `lines` lines at once: a buffer in which lanes transpose items, if they do, and the totals
/// that pass between stretches and between rounds.
template <class A, class Total>
__host__ __device__ constexpr auto window_layout(const window_plan& plan, int lines, bool transposes) {
  return kerf::layout(
      kerf::array<A, larger<size_t>(alignof(A), vector_bytes)>(transposes ? plan.round_size() * lines : 0),
      kerf::array<Total>(((2 * plan.stretches) + plan.rounds + 1) * lines));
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
        stretches_(plan.stretches) {}

  [[nodiscard]] KERF_DETAIL_DEVICE A* buffer(int stretch, int stretch_size) const {
    return buffer_ + (((stretch * lines_) + line_) * stretch_size);
  }

  /// What a stretch passes on to those that a scan visits later in the round.
  template <bool Reverse>
  [[nodiscard]] KERF_DETAIL_DEVICE Total& posted(int stretch) const {
    return total((2 * stretch) + (Reverse ? 1 : 0));
  }

  /// The total of the rounds that a scan visits before this one. The forward carry is written while the last is being
  /// read, so it alternates between two places.
  template <bool Reverse>
  [[nodiscard]] KERF_DETAIL_DEVICE Total& carry_into(int round) const {
    return total((2 * stretches_) + (Reverse ? 2 + round : round & 1));
  }

 private:
  [[nodiscard]] KERF_DETAIL_DEVICE Total& total(int i) const { return totals_[(i * lines_) + line_]; }

  A* buffer_;
  Total* totals_;
  int line_;
  int lines_;
  int stretches_;
};

}  // namespace kerf::detail
