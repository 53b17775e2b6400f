// The item before or after each of a thread's items. warp_scan and block_scan both call it.
//
// Only one of a thread's neighbours belongs to another thread. The scanner's `from_neighbour` fetches that one.
#pragma once

#include <kerf/core/items.cuh>
#include <kerf/core/operators.cuh>
#include <kerf/core/options.cuh>

namespace kerf::detail {

/// The item after each of `own`, or without `Next` the one before. `outer` is the neighbour of the whole tile.
template <bool Next, class Scanner, class Item, size_t... I, class... Options>
KERF_DETAIL_DEVICE cuda::std::array<Item, sizeof...(I)> neighbours_of_own(Scanner& scanner, const Item* own,
                                                                          const Item& outer,
                                                                          cuda::std::index_sequence<I...> /*each*/,
                                                                          const Options&... options) {
  constexpr int count = sizeof...(I);
  const maybe<Item> across = scanner.template from_neighbour<Next>(own[Next ? 0 : count - 1]);
  const int present = detail::length_within(scanner.size() * count, options...) - (scanner.rank() * count);
  const auto neighbour = [&](int i) -> Item {
    if constexpr (has_option<length_option, Options...>) {
      if (i >= present) return own[i];
      if (Next && i + 1 == present) return outer;
    }
    const int beside = Next ? i + 1 : i - 1;
    if (beside >= 0 && beside < count) return own[beside];
    return across.present ? across.value : outer;
  };
  return {{neighbour(int{I})...}};
}

template <bool Next, class Scanner, class Item, size_t Size, class Outer, class... Options>
KERF_DETAIL_DEVICE auto neighbours_in_array(Scanner& scanner, own_items<const Item, Size> own, const Outer& outer,
                                            const Options&... options) {
  takes<length_option>::check(options...);
  static_assert(is_copied_as_bytes<Item>, "kerf: previous and next take items that are trivially copyable");
  static_assert(sizeof(Item) <= Scanner::neighbour_bytes,
                "kerf: for items of over 16 bytes, call previous or next on a block_scan of their own type");
  static_assert(!truncates<Item, Outer>, "kerf: the items are integers, so the tile's neighbour cannot be a float");
  return detail::neighbours_of_own<Next>(scanner, own.data, detail::convert<Item>(outer),
                                         cuda::std::make_index_sequence<Size>{}, options...);
}

/// The same for what a caller gave: an array, or one item. As in a scan of `T`, a `T` is one item even if it is an
/// array.
template <bool Next, class T, class Scanner, class Items, class Outer, class... Options>
KERF_DETAIL_DEVICE auto neighbours(Scanner& scanner, const Items& given, const Outer& outer,
                                   const Options&... options) {
  static_assert(!is_span<Items>, "kerf: previous and next take a thread's own items; fetch a span's with kerf::load");
  static_assert(!is_option<Outer>, "kerf: previous and next take the items, and then the neighbour of the whole tile");
  if constexpr (is_own_items<const Items> && !cuda::std::is_same_v<Items, T>) {
    return detail::neighbours_in_array<Next>(scanner, detail::checked_own_items<true>(given), outer, options...);
  } else {
    return detail::neighbours_in_array<Next>(scanner, own_items<const Items, 1>{&given}, outer, options...)[0];
  }
}

}  // namespace kerf::detail
