// Sums, or any other reduction, over the sliding windows of a range in shared or global memory.
//
// window/block_range.cuh deals the range out to the group's warps, and window/tile.cuh has the algorithm.
// device/window.cuh has a map of the whole family.
#pragma once

#include <kerf/group/collective.cuh>
#include <kerf/window/block_range.cuh>

namespace kerf {
/// How many cells a `block_window<A>` of this radius or `reach` needs, in a group of any size.
/// A radius that is negative or above 65,536 gives more than a layout can hold.
template <class A, class Reach>
__host__ __device__ constexpr detail::size_t window_cells(Reach radius) {
  const unsigned count = detail::window_reach(radius).furthest();
  if (count > detail::max_window_radius) return detail::layout_limit;
  return detail::divide_up(detail::block_window_tuning<A>::least_bytes(static_cast<int>(count)), sizeof(A));
}

/// Reduces windows of `2 * radius + 1` items, or of a `reach`, accumulating in `A`. A kernel that is launched with more
/// than 512 threads needs `__launch_bounds__`, or the compiler may take more registers than such a block can have.
template <class A, class Group = detail::whole_block>
class block_window {
 public:
  /// Takes `cells` over from whatever used them before. Traps unless the radius is from 0 to 65,536 and there are
  /// `window_cells<A>(radius)` cells. Those serve 256 threads, and more cells serve more. Collective. Option: synced.
  template <class Given, class Cells, class Integer, class... Options, detail::if_group<Given> = 0>
  KERF_DETAIL_DEVICE block_window(const Given& group, Cells&& cells, Integer radius, Options... options)
      : group_(detail::as_group_of_object<Group>(group)), cells_(detail::output_span(group_, cells)), reach_(radius) {
    using namespace detail;
    takes<synced_option>::check(options...);
    detail::require(reach_.furthest() <= max_window_radius,
                    "kerf: a window's radius is %lld, and must be from 0 to %lld\n", detail::for_message(radius),
                    max_window_radius);
    detail::require(cells_.size() >= window_cells<A>(reach_),
                    "kerf: this window needs %lld cells, and was given %lld\n", window_cells<A>(reach_), cells_.size());
    detail::enter(group_, options...);
  }

  /// The same for the whole block.
  template <class Cells, class Integer, class... Options, detail::unless_group<Cells> = 0>
  KERF_DETAIL_DEVICE block_window(Cells&& cells, Integer radius, Options... options)
      : block_window(this_block(), cells, radius, options...) {}

  block_window(const block_window&) = delete;
  block_window& operator=(const block_window&) = delete;
  ~block_window() = default;

  /// Sets each `out[i]` to the reduction of `in[i - radius]` through `in[i + radius]`, in that order. Traps unless
  /// `out` is at least as long as `in`, and apart from it and from the cells. Collective; a barrier on entry and on
  /// return. Options: op, transform, border, synced.
  template <class In, class Out, class... Options>
  KERF_DETAIL_DEVICE void reduce_range(In&& in, Out&& out, Options... options) const {
    using namespace detail;
    takes<op_option, transform_option, border_option, synced_option>::check(options...);
    const auto source = detail::common_span(group_, in);
    const auto target = detail::output_span(group_, out);
    detail::require(target.size() >= source.size(), "kerf: the windows of %lld items were given an output of %lld\n",
                    source.size(), target.size());
    const auto written = target.first(source.size());
    detail::require(!detail::overlap(source, written), "kerf: a window's output overlaps its input\n");
    detail::require(!detail::overlap(source, cells_) && !detail::overlap(written, cells_),
                    "kerf: a window's input or output overlaps its cells\n");
    const span<const plain<element_of<In>>> items = source;
    const auto reduction = detail::make_window_reduction<A>(options...);
    if constexpr (!has_option<op_option, Options...>) {
      detail::require_sums_fit<A>(items, reach_, reduction);
      detail::require_sums_fit<plain<element_of<Out>>>(items, reach_, reduction);
    }
    detail::enter(group_, options...);
    // Each whole warp takes a warp tile. In a group of less than a warp, each thread works alone.
    if (group_.num_threads() >= warp_size) {
      detail::reduce_window_tiles<warp_size>(group_, cells_, reach_, items, written, reduction);
    } else {
      detail::reduce_window_tiles<1>(group_, cells_, reach_, items, written, reduction);
    }
    // Each tile ends with a barrier.
    if (source.empty()) group_.sync();
  }

 private:
  Group group_;
  cuda::std::span<A> cells_;
  detail::window_reach reach_;
};

template <class Cells, class Integer, class... Options>
block_window(Cells&&, Integer, Options...) -> block_window<detail::plain<detail::element_of<Cells>>>;

template <class Group, class Cells, class Integer, class... Options, detail::if_group<Group> = 0>
block_window(const Group&, Cells&&, Integer, Options...)
    -> block_window<detail::plain<detail::element_of<Cells>>, detail::group_of<Group>>;

template <class... Arguments>
block_window(Arguments&&...) -> block_window<typename detail::refuse_parts<Arguments...>::type>;

}  // namespace kerf
