// The striped order of a tile: each warp has neighbouring items, and deals them to its lanes in turn.
#pragma once

#include <kerf/arch/registers.cuh>
#include <kerf/core/items.cuh>
#include <kerf/core/options.cuh>

namespace kerf {
namespace detail {

struct striped_option;

/// A thread's place in its warp, and the warp's in its group.
struct lane_place {
  int warp;
  int lane;
  int lanes;  // fewer than 32 in a partial last warp

  /// Which item of the tile is this thread's item `i` of `Count`, in striped order.
  template <int Count>
  [[nodiscard]] KERF_DETAIL_DEVICE int striped_index(int i) const {
    return (warp * warp_size * Count) + lane + (i * lanes);
  }
};

/// `first` is the rank of the warp's first thread.
template <class Group>
KERF_DETAIL_DEVICE lane_place place_in_warp(const Group& group, int first) {
  const int threads = group.num_threads();
  return {static_cast<int>(as_index(first) / warp_size), group.thread_rank() & (warp_size - 1),
          threads % warp_size == 0 ? warp_size : smaller(threads - first, int{warp_size})};
}

template <class Group>
KERF_DETAIL_DEVICE lane_place place_in_warp(const Group& group) {
  return detail::place_in_warp(group, group.thread_rank() & -warp_size);
}

/// `f(item)` for each of this thread's items in a `tile` of `length`, which is not 0. An item past the end repeats the
/// last one, so that no load waits for a branch.
template <int Count, class Pointer, class Function>
KERF_DETAIL_DEVICE auto read_striped(lane_place place, Pointer tile, int length, Function f) {
  items<plain<decltype(f(*tile))>, Count> values;
  if (place.lanes == warp_size && (place.warp + 1) * warp_size * Count <= length) {
    const Pointer own = tile + detail::as_index(place.striped_index<Count>(0));
    KERF_DETAIL_UNROLL
    for (int i = 0; i < Count; ++i) values[i] = f(own[as_index(i * warp_size)]);
    keep_memory_order();  // or the compiler joins the two branches' loads, and computes each address on its own
  } else {
    KERF_DETAIL_UNROLL
    for (int i = 0; i < Count; ++i)
      values[i] = f(tile[detail::as_index(smaller(place.striped_index<Count>(i), length - 1))]);
  }
  return values;
}

/// Sets the `values` that lie past the end of a tile of `length` to `absent`.
template <int Count>
KERF_DETAIL_DEVICE void fill_striped(lane_place place, int length, items<unsigned, Count>& values, unsigned absent) {
  if (place.striped_index<Count>(Count - 1) < length) return;
  keep_memory_order();  // keeps this a branch, which whole tiles skip
  KERF_DETAIL_UNROLL
  for (int i = 0; i < Count; ++i) {
    if (place.striped_index<Count>(i) >= length) values[i] = absent;
  }
}

}  // namespace detail

/// The threads' items are in striped order: item i of K in lane l of warp w is item `32 * (w * K + i) + l` of the tile.
KERF_DETAIL_CONSTANT detail::option<detail::striped_option> striped{};

}  // namespace kerf
