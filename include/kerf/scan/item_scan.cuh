// The scan of items in registers, with every option, and the neighbours of those items. It serves warp_scan and
// block_scan.
//
// Each thread reduces its items, the threads scan their totals, and each thread then scans its items from its prefix.
// The middle step is done by a *scanner*: subwarp_scanner below, or group_scanner. A scanner has rank(), size(),
// scan(), scan_with_heads(), from_neighbour(), and `short_chains` for its thread_scan.
#pragma once

#include <kerf/core/thread.cuh>
#include <kerf/scan/options.cuh>

namespace kerf::detail {

/// The scanner behind warp_scan: the `Width` lanes that include this thread, or as many of them as the block has.
template <int Width>
class subwarp_scanner {
 public:
  static constexpr bool short_chains = true;
  static constexpr size_t neighbour_bytes = ~size_t{0};  // shuffles pass an item of any size

  KERF_DETAIL_DEVICE subwarp_scanner() : rank_(thread_rank() & (Width - 1)) {
    const int first = thread_rank() - rank_;
    size_ = smaller(block_size() - first, Width);
    first_lane_ = first & (warp_size - Width);
    mask_ = (all_lanes >> (warp_size - Width)) << first_lane_;
  }

  [[nodiscard]] KERF_DETAIL_DEVICE int rank() const { return rank_; }
  [[nodiscard]] KERF_DETAIL_DEVICE int size() const { return size_; }

  template <bool Reverse, bool Whole, int Items, class T, class Op>
  KERF_DETAIL_DEVICE scanned<T> scan(const T& x, int threads, Op& op) const {
    require_present();
    return lane_scan<Width, Reverse, Whole ? presence::all : presence::some>(rank_, threads, mask_)
        .scan_with_total(x, op);
  }

  template <bool Reverse, bool Whole, class T, class Op>
  KERF_DETAIL_DEVICE scanned<since_head<T>> scan_with_heads(const since_head<T>& x, int threads, Op& op) const {
    require_present();
    return detail::scan_subwarp_with_heads<Width, Reverse>(x, first_lane_, rank_, threads, op, mask_);
  }

  template <bool Next, class Item>
  [[nodiscard]] KERF_DETAIL_DEVICE maybe<Item> from_neighbour(const Item& x) const {
    require_present();
    return detail::shuffle_within<Next>(x, 1, first_lane_ + rank_, first_lane_ + (Next ? size_ - 1 : 0), mask_);
  }

 private:
  KERF_DETAIL_DEVICE void require_present() const {
    detail::require(__popc(__ballot_sync(mask_, 1) & mask_) == size_,
                    "kerf: some of the %lld threads of a warp_scan have returned\n", size_);
  }

  int rank_;
  int size_;
  int first_lane_;
  unsigned mask_;
};

template <class T>
struct scan_result {
  T value;
  T total;

  /// Exists only to give a clear error when the result is used as one value.
  __host__ __device__ operator T() const {
    static_assert(sizeof(T) == 0, "kerf: a scan of one item gives two results; write auto [value, total] = ...");
    return value;
  }
};

/// As `scan_present`, with heads. Every segment begins with the same start, so the threads and the tiles pass on their
/// totals without it, and it is combined last.
template <scan_kind Kind, int Count, bool Whole, class Scanner, class Item, class T, class Op, class... Options>
KERF_DETAIL_DEVICE T scan_present_with_heads(Scanner& scanner, Item* values, int present, int threads,
                                             const maybe<T>& init, Op& op, const Options&... options) {
  constexpr bool reversed = has_option<reverse_option, Options...>;
  // A sum counts its padding as present, but a flag there is no head.
  const int flagged = has_option<length_option, Options...>
                          ? detail::length_within(scanner.size() * Count, options...) - (scanner.rank() * Count)
                          : Count;
  const auto heads = detail::mask_of_heads<Count>(detail::option_value<heads_option>(options...), flagged);
  const thread_scan_with_heads<T, Count, reversed> own(values, present, heads, op);
  const auto across = scanner.template scan_with_heads<reversed, Whole>(own.total(), threads, op);
  within_segment<Op> segmented = {op};
  const maybe<since_head<T>> total = {across.total, Whole || threads > 0};
  const auto earlier = detail::with_carry(scanner, detail::nothing<since_head<T>>(), total, segmented, options...);
  const auto in_segment = [&](const maybe<T>& start, const maybe<since_head<T>>& in_tile) {
    const maybe<since_head<T>> all = detail::combine(earlier, in_tile, segmented);
    return detail::combine(start, maybe<T>{all.value.total, all.present}, op);
  };
  const maybe<T> start = {init.value, has_option<init_option, Options...>};
  if constexpr (Kind == scan_kind::inclusive && Count == 1) {
    if (present > 0) *values = in_segment(start, {across.through, true}).value;
  } else if constexpr (Kind != scan_kind::reduce) {
    maybe<T> before = {across.before.value.total, across.before.present};
    if (start.present || has_option<carry_option, Options...>) before = in_segment(start, across.before);
    own.template finish<Kind>(values, start, before, op);
  }
  return in_segment(init, total).value;
}

template <scan_kind Kind, int Count, bool Whole, class Scanner, class Item, class T, class Op, class... Options>
KERF_DETAIL_DEVICE T scan_present_without_heads(Scanner& scanner, Item* values, int present, int threads,
                                                const maybe<T>& init, Op& op, const Options&... options) {
  constexpr bool reversed = has_option<reverse_option, Options...>;
  const thread_scan<T, Count, reversed, Whole && Scanner::short_chains, !Whole> own(values, present, op);
  // With `length`, an operator's scan has branches, so the caller's work cannot fill its waits. It then takes the
  // method for one item, which has the fewest barriers.
  constexpr bool branches = has_option<length_option, Options...> && !sums_numbers<T, Op>;
  const scanned<T> across =
      scanner.template scan<reversed, Whole, branches ? 1 : Count>(own.total().value, threads, op);
  const maybe<T> total = {across.total, Whole || threads > 0};
  const maybe<T> start = detail::with_carry(scanner, init, total, op, options...);
  if constexpr (Kind == scan_kind::inclusive && Count == 1) {
    if (present > 0) *values = detail::combine(start, across.through, op);
  } else if constexpr (Kind != scan_kind::reduce) {
    // Without `init`, only an exclusive scan needs `start.value`, as its first result. Skipping it saves a select.
    const bool needs_start = Kind == scan_kind::exclusive || start.present;
    own.template finish<Kind>(values, needs_start ? detail::combine(start, across.before, op) : across.before, op);
  }
  return detail::combine(start, total, op).value;
}

/// Scans the first `present` items of each of the first `threads` threads. `Whole` says that those are all.
template <scan_kind Kind, int Count, bool Whole, class Scanner, class Item, class T, class Op, class... Options>
KERF_DETAIL_DEVICE T scan_present(Scanner& scanner, Item* values, int present, int threads, const maybe<T>& init,
                                  Op& op, const Options&... options) {
  if constexpr (has_option<heads_option, Options...>) {
    return detail::scan_present_with_heads<Kind, Count, Whole>(scanner, values, present, threads, init, op, options...);
  } else {
    return detail::scan_present_without_heads<Kind, Count, Whole>(scanner, values, present, threads, init, op,
                                                                  options...);
  }
}

/// Scans each thread's `Size` items in place, and gives the total.
template <scan_kind Kind, class T, class Scanner, class Item, size_t Size, class... Options>
KERF_DETAIL_DEVICE T scan_own(Scanner& scanner, own_items<Item, Size> own, const Options&... options) {
  detail::refuse_device_segments<Options...>();
  takes<op_option, init_option, length_option, reverse_option, heads_option, carry_option>::check(options...);
  static_assert(cuda::std::is_same_v<const Item, const T>, "kerf: the items must have the type of the scan's storage");
  static_assert(Kind == scan_kind::reduce || !cuda::std::is_const_v<Item>,
                "kerf: items are scanned in place, so they cannot be const");
  Item* values = own.data;
  constexpr int count = Size;
  auto op = detail::option_or<op_option>(sum{}, options...);
  const maybe<T> start = detail::start_of<T>(options...);
  const int threads = scanner.size();
  const int length = detail::length_within(threads * count, options...);
  const int present = has_option<length_option, Options...> ? length - (scanner.rank() * count) : count;

  if constexpr (!has_option<length_option, Options...>) {
    detail::check_first_result<Kind, T, Options...>();
    return detail::scan_present<Kind, count, true>(scanner, values, count, threads, start, op, options...);
  } else if constexpr (sums_numbers<T, decltype(op)>) {
    items<T, count> padded;
    KERF_DETAIL_UNROLL
    for (int i = 0; i < count; ++i) padded[i] = values[i];
    detail::pad<sum>(padded, present);
    const T total = detail::scan_present<Kind, count, true>(scanner, padded.at, count, threads,
                                                            maybe<T>{start.value, true}, op, options...);
    if constexpr (Kind != scan_kind::reduce) {
      KERF_DETAIL_UNROLL
      for (int i = 0; i < count; ++i) values[i] = i < present ? padded[i] : values[i];
    }
    return total;
  } else {
    // In a loop over tiles, all but the last are full, and a full tile needs no test for each item.
    if (length == threads * count) {
      return detail::scan_present<Kind, count, true>(scanner, values, count, threads, start, op, options...);
    }
    detail::check_start<Kind, T, Options...>(length);
    return detail::scan_present<Kind, count, false>(scanner, values, present, divide_up(length, count), start, op,
                                                    options...);
  }
}

template <scan_kind Kind, class T, class Scanner, class... Options>
KERF_DETAIL_DEVICE scan_result<T> scan_one(Scanner& scanner, T x, const Options&... options) {
  const T total = detail::scan_own<Kind, T>(scanner, own_items<T, 1>{&x}, options...);
  return {x, total};
}

/// Selects the overloads for an array of items. They also take spans, and floats for an integer scan, so that
/// `scan_many` can reject those with a clear error. If the scan's type is itself an array, such an array is one item.
template <class T, class Argument, class Plain = plain<Argument>>
using if_many = cuda::std::enable_if_t<
    !cuda::std::is_same_v<Plain, T> && (is_own_items<Argument> || is_span<Plain> || truncates<T, Plain>), int>;

/// What those overloads return: the total. A rejected single item gives a `scan_result`, as a valid one does. Otherwise
/// the caller's structured binding would fail first, and hide kerf's message.
template <class T, class Argument>
using many_result = cuda::std::conditional_t<truncates<T, plain<Argument>>, scan_result<T>, T>;

template <scan_kind Kind, class T, class Scanner, class Items, class... Options>
KERF_DETAIL_DEVICE cuda::std::conditional_t<Kind == scan_kind::reduce, T, many_result<T, Items>> scan_many(
    Scanner& scanner, Items& values, const Options&... options) {
  constexpr bool shared = is_span<plain<Items>>;
  static_assert(!shared || Kind != scan_kind::inclusive,
                "kerf: inclusive takes a thread's own items; for a span, call inclusive_range");
  static_assert(!shared || Kind != scan_kind::exclusive,
                "kerf: exclusive takes a thread's own items; for a span, call exclusive_range");
  static_assert(!shared || Kind != scan_kind::reduce,
                "kerf: reduce takes a thread's own items; for a span, call reduce_range, or let each thread combine "
                "its share first");
  if constexpr (shared) {
    return detail::nothing<T>().value;
  } else if constexpr (is_own_items<Items>) {
    return detail::scan_own<Kind, T>(scanner, detail::checked_own_items<Kind == scan_kind::reduce>(values), options...);
  } else {
    return {detail::as_item<T>(values)};
  }
}

/// The item after each of `own`, or without `Next` the one before. `outer` is the neighbour of the whole tile.
/// Only one of a thread's neighbours belongs to another thread, and the scanner fetches that one.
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
