// Sums, or any other reduction, over the sliding windows of a range in shared or global memory.
#pragma once

#include <kerf/group/collective.cuh>
#include <kerf/window/narrow_sums.cuh>
#include <kerf/window/tile.cuh>

namespace kerf {
namespace detail {

/// How a group of any size uses its cells.
template <class A>
struct block_window_tuning {
  /// As many items a thread as fit the 64 registers that `__launch_bounds__(1024)` leaves, with hardly a spill.
  static constexpr int piece = sizeof(A) <= 4 ? 10 : (sizeof(A) <= 8 ? 6 : 2);

  /// The warps that window_cells makes room for.
  static constexpr int warps = 8;

  /// What each further warp takes.
  static constexpr size_t warp_bytes = (warp_size * piece * sizeof(A)) + (2 * sizeof(maybe<A>));

  /// Enough for any operator at any address, from many warps' items to a single thread's many carries.
  __host__ __device__ static constexpr size_t least_bytes(int radius) {
    const auto wide = detail::window_layout<A, maybe<A>>({radius, warp_size * piece, warps}, 1, true);
    const auto narrow = detail::window_layout<A, maybe<A>>({radius, piece, 1}, 1, false);
    return larger(wide.bytes(), narrow.bytes()) + base_alignment - 1;
  }
};

}  // namespace detail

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
  /// `window_cells<A>(radius)` cells. Those put 256 threads to work, and more put more. Collective. Option: synced.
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
    const auto recipe = detail::make_window_recipe<A, false>(options...);
    if constexpr (!has_option<op_option, Options...>) check_sums_fit<plain<element_of<Out>>>(items, recipe);
    detail::enter(group_, options...);
    // Each whole warp takes a stretch. In a group that has none, each thread does.
    if (group_.num_threads() >= warp_size) {
      reduce_tiles<warp_size>(items, written, recipe);
    } else {
      reduce_tiles<1>(items, written, recipe);
    }
    // Each tile ends with a barrier.
    if (source.empty()) group_.sync();
  }

 private:
  using tuning = detail::block_window_tuning<A>;

  /// Refuses a sum of integers that could wrap in cells or an output of 8 or 16 bits.
  template <class Out, class In, class Recipe>
  KERF_DETAIL_DEVICE void check_sums_fit([[maybe_unused]] cuda::std::span<const In> in,
                                         [[maybe_unused]] Recipe recipe) const {
    using namespace detail;
    using total = cuda::std::conditional_t<cuda::std::is_integral_v<Out> && sizeof(Out) < sizeof(A), Out, A>;
    if constexpr (cuda::std::is_integral_v<A> && is_narrow_integer<total>) {
      using item = plain<decltype(recipe.transform(in[0]))>;
      static_assert(has_room_for_sums<total, item>,
                    "kerf: these window sums could wrap in the type of the cells or the output; use a wider one, or "
                    "pass a sum as kerf::op if they are known to fit or are meant to wrap");
      if constexpr (cuda::std::is_integral_v<item>) {
        const size_t summed = items_in_window(reach_, in.size(), recipe.border);
        detail::require(summed <= detail::most_summed<total, item>(),
                        "kerf: a window of %lld items could wrap in 16 bits; use wider cells and a wider output, or "
                        "pass a sum as kerf::op if the sums are known to fit\n",
                        summed);
      }
    }
  }

  template <int Lanes, class In, class Out, class Recipe>
  KERF_DETAIL_DEVICE void reduce_tiles(cuda::std::span<const In> in, cuda::std::span<Out> out,
                                       const Recipe& recipe) const {
    using namespace detail;
    const size_t spare_warps =
        (cells_.size_bytes() - tuning::least_bytes(static_cast<int>(reach_.furthest()))) / tuning::warp_bytes;
    const size_t room = (tuning::warps + spare_warps) * (warp_size / Lanes);
    const auto stretches = static_cast<int>(smaller(static_cast<size_t>(group_.num_threads() / Lanes), room));
    const window_plan plan(useful_reach(reach_, in.size(), recipe.border), Lanes * tuning::piece, stretches);
    const stretch_place own = {group_.thread_rank() / Lanes, group_.thread_rank() % Lanes};

    const auto bytes = cuda::std::as_writable_bytes(cells_);
    const auto layout = detail::window_layout<A, typename Recipe::total>(plan, 1, Lanes != 1);
    const window_storage storage(layout.carve(bytes.subspan(padding_to(bytes.data(), base_alignment))), plan, 0, 1);
    KERF_DETAIL_NO_UNROLL
    for (size_t first = 0; first < in.size(); first += static_cast<size_t>(plan.tile)) {
      window_tile<Recipe, tuning::piece, Lanes, In, Out, Group>(
          group_, recipe, plan, own, storage, {in.data(), 1, in.size()}, {out.data(), 1, out.size()}, first)
          .reduce();
    }
  }

  Group group_;
  cuda::std::span<A> cells_;
  detail::window_reach reach_;
};

template <class Cells, class Integer, class... Options>
block_window(Cells&&, Integer, Options...) -> block_window<detail::plain<detail::element_of<Cells>>>;

template <class Group, class Cells, class Integer, class... Options, detail::if_group<Group> = 0>
block_window(const Group&, Cells&&, Integer, Options...)
    -> block_window<detail::plain<detail::element_of<Cells>>, detail::group_of<Group>>;

}  // namespace kerf
