// block_scan::find: the first item of a range at which the running total exceeds a value. It scans the range tile by
// tile, and stops at the tile that holds that item.
#pragma once

#include <kerf/scan/range_scan.cuh>

namespace kerf::detail {

template <class T>
struct find_result {
  size_t index;
  T before;
};

template <class T>
KERF_DETAIL_DEVICE bool total_is_less(const T& a, const T& b) {
  return detail::unpacked(a) < detail::unpacked(b);
}

/// Traps if one of this thread's items lowers the running total. The search could then skip the tile that holds the
/// answer. `before` has the exclusive scan of `values`.
template <class T, int Count, class Op>
KERF_DETAIL_DEVICE void require_rising(const items<T, Count>& values, const items<T, Count>& before, int present,
                                       Op& op) {
  constexpr bool padded = sums_numbers<T, Op>;
  bool falls = false;
  KERF_DETAIL_UNROLL
  for (int i = 0; i < Count; ++i) {
    if constexpr (padded && !cuda::std::is_integral_v<T>) {
      falls |= detail::total_is_less(values[i], T{});
    } else if (padded || i < present) {
      falls |= detail::total_is_less(detail::apply(op, before[i], values[i]), before[i]);
    }
  }
  detail::require(!falls, "kerf: find met a negative item, or a total that does not fit in the scan's type\n");
}

/// Whether `x` is a zero in a sum, which `find` never picks.
template <class Op, class T>
KERF_DETAIL_DEVICE bool adds_nothing([[maybe_unused]] const T& x) {
  if constexpr (sums_numbers<T, Op>) {
    return !detail::total_is_less(T{}, x);
  } else {
    return false;
  }
}

/// Picks the item in a tile whose total exceeds `k`. Its index is -1 if the tile holds only zeros. Rounding can leave
/// every item's own running total at `k` or less, and then the last item that is not zero is picked. Collective.
template <bool Reverse, class Scanner, class T, int Count, class Op>
KERF_DETAIL_DEVICE found_item<T> pick_in_tile(Scanner& scanner, const items<T, Count>& values,
                                              const items<T, Count>& before, int present, const T& k, Op& op) {
  // If the compiler saw the rank, it would keep all eight indices in registers during the loop over tiles.
  const int rank = Count == 8 ? static_cast<int>(kept_in_register(detail::as_index(scanner.rank()))) : scanner.rank();
  found_item<T> item = {before[0], -1};
  bool exceeds = false;
  KERF_DETAIL_UNROLL
  for (int step = 0; step < Count; ++step) {
    const int i = Reverse ? Count - 1 - step : step;
    if (exceeds || i >= present || detail::adds_nothing<Op>(values[i])) continue;
    item = {before[i], (rank * Count) + i};
    exceeds = detail::total_is_less(k, detail::apply(op, before[i], values[i]));
  }
  // The first thread that exceeds `k` wins, or else the last that has an item. As a loop, this takes fewer registers.
  KERF_DETAIL_NO_UNROLL
  for (int round = 0; round < 2; ++round) {
    const bool flag = round == 0 ? exceeds : item.index >= 0;
    const count_result flags = scanner.template count<Reverse>(flag);
    if (flags.total > 0) return scanner.broadcast(item, flag && flags.before == (round == 0 ? 0 : flags.total - 1));
  }
  return item;
}

/// Searches the tiles of a `range_scan`. Gives the index `none` if the running total never exceeds `k`. Collective.
template <bool Reverse, class Scanner, class Range, class T>
KERF_DETAIL_DEVICE find_result<T> find_in_tiles(Scanner& scanner, Range range, const T& k, maybe<T> carry,
                                                size_t none) {
  find_result<T> found = {none, carry.value};
  const auto search = [&](const typename Range::scanned_tile& tile) KERF_DETAIL_LONG_LAMBDA {
    detail::require_rising(tile.values, tile.results, tile.own.present(), range.op());
    if (detail::total_is_less(k, tile.total)) {
      const found_item<T> item =
          detail::pick_in_tile<Reverse>(scanner, tile.values, tile.results, tile.own.present(), k, range.op());
      if (item.index >= 0) {
        found = {tile.first + detail::as_index(item.index), item.before};
        return false;
      }
    }
    found.before = tile.total;
    return true;
  };
  // The items and their prefixes are both kept, so there are no registers for loads by the warp.
  range.template scan_tiles<scan_kind::exclusive, false>(scanner, carry, search);
  return found;
}

template <class Scanner, class In, class T, class... Options>
KERF_DETAIL_DEVICE find_result<T> find_in_range(Scanner& scanner, In& input, const T& k, const Options&... options) {
  range_options<>::check(options...);
  detail::check_first_result<scan_kind::exclusive, T, Options...>();
  const auto in = detail::common_span(scanner.group(), input);
  detail::check_apart(in.first(detail::length_within(in.size(), options...)), scanner.storage());
  scanner.enter(options...);
  const auto found = detail::find_in_tiles<has_option<reverse_option, Options...>>(
      scanner, detail::make_range_scan<T>(in, options...), k, detail::start_of<T>(options...), in.size());
  scanner.leave(options...);
  return found;
}

}  // namespace kerf::detail
