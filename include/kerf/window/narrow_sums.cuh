// Which windows the default sum may put into integers of 8 or 16 bits. Such a sum must not wrap unless the call says
// so, since most sums of pixels would.
#pragma once

#include <kerf/core/operators.cuh>
#include <kerf/window/line.cuh>

namespace kerf::detail {

template <class Sum>
inline constexpr bool is_narrow_integer = cuda::std::is_integral_v<Sum> && sizeof(Sum) < sizeof(int);

/// Whether a `Sum` has room for several items of any value. Floats into integers are refused elsewhere.
template <class Sum, class Item>
inline constexpr bool has_room_for_sums =
    !is_narrow_integer<Sum> || (sizeof(Sum) > 1 && sizeof(Item) == 1) || truncates<Sum, Item>;

/// How many bytes of any value a 16-bit `Sum` can hold.
template <class Sum, class Item>
__host__ __device__ constexpr size_t most_summed() {
  // The most negative value of a signed type is one further from 0 than its largest.
  constexpr size_t extra = cuda::std::is_signed_v<Item> ? 1 : 0;
  return (largest_integer<Sum> + extra) / (is_one_of<Item, bool> ? 1 : largest_integer<Item> + extra);
}

/// The most items that a window holds, along a line of `size` items.
__host__ __device__ constexpr size_t items_in_window(window_reach reach, size_t size, border_rule border) {
  const size_t width = size_t{reach.before} + 1 + reach.after;
  return border == border_rule::skip || size == 0 ? smaller(width, size) : width;
}

}  // namespace kerf::detail
