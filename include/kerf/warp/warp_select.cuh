// Top-k and argmax of items in registers, within a warp or a part of one. They need no storage and no barrier.
// block/block_select.cuh has a map of top-k's files.
#pragma once

#include <kerf/top_k/item_select.cuh>

namespace kerf {

/// Selects among each `Width` threads of consecutive rank. All threads of such a subwarp make the call; others need
/// not. The block's last may be partial.
///
/// `items` is a number, a `T[K]` or a `cuda::std::array<T, K>`, with K up to 32. Lane l of the subwarp owns the items
/// from l * K on. Of equal items the lower index wins. NaNs are equal and above +infinity, and -0 equals +0.
template <int Width = detail::warp_size>
class warp_select {
  static_assert(detail::is_power_of_two(Width) && Width <= detail::warp_size,
                "kerf: a warp_select's width must be 1, 2, 4, 8, 16 or 32");

 public:
  KERF_DETAIL_DEVICE warp_select() {}  // NOLINT(modernize-use-equals-default): the default would also be host code

  /// Gives lane j the `{value, index}` of winner j of the `k` largest items, in ascending order of index. A lane with
  /// no winner gets `{0, -1}`. Traps unless k is from 0 to the number of lanes. Options: smallest, best_first, length.
  template <class Items, class Integer, class... Options>
  [[nodiscard]] KERF_DETAIL_DEVICE detail::winner_among<Items> top_k(const Items& items, Integer k,
                                                                     Options... options) const {
    return top_k<1>(items, k, options...)[0];
  }

  /// The same for a k of up to `Each` for each lane. Lane j gets an array with the winners from `Each` * j on.
  template <int Each, class Items, class Integer, class... Options>
  [[nodiscard]] KERF_DETAIL_DEVICE cuda::std::array<detail::winner_among<Items>, Each> top_k(const Items& items,
                                                                                             Integer k,
                                                                                             Options... options) const {
    if (is_in_step(k)) return detail::select_items<Each>(detail::subwarp_players<Width>(Width), items, k, options...);
    return detail::select_items<Each>(players(), items, k, options...);
  }

  /// The argmax: every lane gets the one best item. Options: smallest, length.
  template <class Items, class... Options>
  [[nodiscard]] KERF_DETAIL_DEVICE detail::winner_among<Items> best(const Items& items, Options... options) const {
    if (is_in_step(1)) return detail::best_item(detail::subwarp_players<Width>(Width), items, options...);
    return detail::best_item(players(), items, options...);
  }

 private:
  /// Whether all subwarps of this warp make the call together, with the same k. They can then shuffle with one mask.
  /// With a mask for each, a selection took twice as long on an H200.
  template <class Integer>
  [[nodiscard]] KERF_DETAIL_DEVICE static bool is_in_step(Integer k) {
    if (Width == 1 || Width == detail::warp_size || __activemask() != detail::all_lanes) return false;
    const unsigned own = detail::saturated_count(k);
    return __all_sync(detail::all_lanes, own == __shfl_sync(detail::all_lanes, own, 0) ? 1 : 0) != 0;
  }

  [[nodiscard]] KERF_DETAIL_DEVICE const detail::subwarp_players<Width>& players() const {
    detail::require(lanes_.are_all_here(), "kerf: some of the %lld threads of a warp_select have returned\n",
                    lanes_.size());
    return lanes_;
  }

  detail::subwarp_players<Width> lanes_;
};

}  // namespace kerf
