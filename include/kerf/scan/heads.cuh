// Scans that start afresh at flagged items. Such an item is a *head*, and it begins a *segment*.
//
// The textbook method scans (value, flag) pairs, which doubles the shuffles and the shared memory. Here the flags
// travel as bits instead. A thread holds those of its items in one mask, and a warp gets those of its lanes from one
// ballot. This file has the option, and the scans of a thread and of a warp. methods.cuh has the scan of a group.
#pragma once

#include <kerf/core/options.cuh>
#include <kerf/scan/lane_scan.cuh>
#include <kerf/scan/thread_scan.cuh>

namespace kerf::detail {

struct heads_option;

/// Some neighbouring items: their total from the last head on, or from the first item if none is a head.
template <class T>
struct since_head {
  T total;
  bool has_head;
};

/// The segmented form of an operator: it ignores what precedes a head.
template <class Op>
struct within_segment {
  Op& op;

  template <class T>
  KERF_DETAIL_DEVICE since_head<T> operator()(const since_head<T>& earlier, const since_head<T>& later) const {
    return {detail::prepended(maybe<T>{earlier.total, !later.has_head}, later.total, op),
            earlier.has_head || later.has_head};
  }
};

inline constexpr int most_items_with_heads = 64;

/// A bit for each of a thread's `Count` items. That of item 0 is the lowest.
template <int Count>
using head_mask = cuda::std::conditional_t<Count <= 32, unsigned, unsigned long long>;

/// A word with its lowest `count` bits set: none if `count` is negative, and all if it exceeds the word.
template <class Word>
KERF_DETAIL_DEVICE Word lowest_bits(int count) {
  return count >= int{8 * sizeof(Word)} ? ~Word{0} : (Word{1} << larger(count, 0)) - 1;
}

/// The value of the option `heads`, if it was given a flag for each of `Count` items.
template <int Count>
struct packed_flags {
  head_mask<Count> bits;
};

template <class Flag, size_t Size>
KERF_DETAIL_DEVICE auto pack_flags(own_items<Flag, Size> flags) {
  static_assert(cuda::std::is_integral_v<Flag>, "kerf: the flags of heads must be bools or integers");
  constexpr int count = smaller<int>(Size, most_items_with_heads);
  packed_flags<int{Size}> packed = {0};
  KERF_DETAIL_UNROLL
  for (int i = 0; i < count; ++i) {
    if (flags.data[i] != Flag{}) packed.bits |= head_mask<count>{1} << i;
  }
  return packed;
}

/// The value of the option as a mask, for a scan of `Count` items of which the first `present` take part.
template <int Count, class Given>
KERF_DETAIL_DEVICE head_mask<Count> mask_of_heads(Given given, int present) {
  static_assert(Count <= most_items_with_heads, "kerf: a scan with heads takes up to 64 items in each thread");
  const auto taking_part = detail::lowest_bits<head_mask<Count>>(smaller(present, Count));
  if constexpr (cuda::std::is_integral_v<Given>) {
    // For one item, an integer could be a mask or a flag, and 2 would mean opposite things.
    static_assert(Count > 1, "kerf: for one item in each thread, heads takes a bool, such as flag != 0");
    static_assert(Count <= 8 * sizeof(Given), "kerf: the mask of heads has fewer bits than the thread has items");
    return static_cast<head_mask<Count>>(detail::as_index(given)) & taking_part;
  } else {
    static_assert(cuda::std::is_same_v<Given, packed_flags<Count>>,
                  "kerf: heads needs one flag for each of the thread's items");
    return static_cast<head_mask<Count>>(given.bits) & taking_part;
  }
}

/// As thread_scan, with heads. The first step already scans the items, so the second only has to add the thread's
/// prefix to those that are visited before its first head.
template <class T, int Count, bool Reverse>
class thread_scan_with_heads {
  using mask = head_mask<Count>;

 public:
  /// Only the first `present` items may have a bit in `heads`.
  template <class Op>
  KERF_DETAIL_DEVICE thread_scan_with_heads(const T* values, int present, mask heads, Op& op)
      : present_(present), heads_(heads) {
    scanned_[place(0)] = values[place(0)];
    KERF_DETAIL_UNROLL
    for (int step = 1; step < Count; ++step) {
      const int i = place(step);
      const int earlier = place(step - 1);
      const bool continues = larger(i, earlier) < present && !has_bit(heads, i);
      scanned_[i] = detail::prepended(maybe<T>{scanned_[earlier], continues}, values[i], op);
      if (!Reverse && i >= present) scanned_[i] = scanned_[earlier];  // so that the last one is the total
    }
  }

  [[nodiscard]] KERF_DETAIL_DEVICE since_head<T> total() const { return {scanned_[place(Count - 1)], heads_ != 0}; }

  /// Writes the results over the present items. Each segment begins with `start`. `before` is what precedes the thread
  /// in its segment, `start` included.
  template <scan_kind Kind, class Op>
  KERF_DETAIL_DEVICE void finish(T* values, const maybe<T>& start, const maybe<T>& before, Op& op) const {
    const mask restarted = from_first_head(before.present ? heads_ : heads_ | (mask{1} << place(0)));
    T previous = before.present ? before.value : start.value;
    KERF_DETAIL_UNROLL
    for (int step = 0; step < Count; ++step) {
      const int i = place(step);
      if (i >= present_) continue;
      const bool continues = !has_bit(restarted, i);
      const maybe<T> prefix = {continues || !start.present ? before.value : start.value, continues || start.present};
      const T through = detail::prepended(prefix, scanned_[i], op);
      values[i] = Kind == scan_kind::inclusive ? through : has_bit(heads_, i) ? start.value : previous;
      previous = through;
    }
  }

 private:
  KERF_DETAIL_DEVICE static constexpr int place(int step) { return Reverse ? Count - 1 - step : step; }
  KERF_DETAIL_DEVICE static bool has_bit(mask bits, int i) { return (bits & (mask{1} << i)) != 0; }

  /// The first of `heads`, and all items that are visited after it.
  KERF_DETAIL_DEVICE static mask from_first_head(mask heads) {
    return Reverse ? detail::lowest_bits<mask>(detail::bit_length(heads)) : heads | (mask{0} - heads);
  }

  items<T, Count> scanned_;
  int present_;
  mask heads_;
};

/// The lanes of a warp that are visited before `lane`.
template <bool Reverse>
KERF_DETAIL_DEVICE unsigned lanes_before(int lane) {
  return Reverse ? ~1U << lane : ~(all_lanes << lane);
}

/// Scans `x` in each subwarp of `Width` lanes, and gives `before` and `through`. It is the usual Kogge-Stone scan, in
/// which no lane reads past the head of its segment. `heads` is the ballot of `x.has_head`. `lane` counts from the
/// start of the warp, whose first `present` lanes hold a value.
template <int Width, bool Reverse, class T, class Op>
KERF_DETAIL_DEVICE scanned<since_head<T>> scan_lanes_with_heads(const since_head<T>& x, unsigned heads, int lane,
                                                                int present, Op& op, unsigned mask = all_lanes) {
  scanned<since_head<T>> result = {{x, false}, x, x};
  if constexpr (Width > 1) {
    const int edge = detail::first_visited<Width, Reverse>(lane, present);
    const unsigned in_subwarp = (all_lanes >> (warp_size - Width)) << (lane & -Width);
    const unsigned earlier_heads = heads & in_subwarp & detail::lanes_before<Reverse>(lane);
    T through = x.total;
    maybe<T> before = {through, false};
    if constexpr (Width == 2) {
      before = detail::shuffle_within<Reverse>(x.total, 1, lane, edge, mask);
      through = detail::prepended(maybe<T>{before.value, before.present && !x.has_head}, through, op);
    } else {
      const unsigned limits = (heads | (1U << edge)) & ~detail::lanes_before<!Reverse>(lane);
      const int head = Reverse ? __ffs(static_cast<int>(limits)) - 1 : detail::bit_length(limits) - 1;
      KERF_DETAIL_UNROLL
      for (int distance = 1; distance < Width; distance *= 2) {
        through = detail::prepended(detail::shuffle_within<Reverse>(through, distance, lane, head, mask), through, op);
      }
      before = detail::shuffle_within<Reverse>(through, 1, lane, edge, mask);
    }
    result.before = {{before.value, earlier_heads != 0}, before.present};
    result.through = {through, earlier_heads != 0 || x.has_head};
  }
  return result;
}

/// The same with `total`, for the one subwarp that `mask` names. `rank` and `present` count from its first lane.
template <int Width, bool Reverse, class T, class Op>
KERF_DETAIL_DEVICE scanned<since_head<T>> scan_subwarp_with_heads(const since_head<T>& x, int first_lane, int rank,
                                                                  int present, Op& op, unsigned mask = all_lanes) {
  const unsigned heads = __ballot_sync(mask, x.has_head) & mask;
  auto result =
      detail::scan_lanes_with_heads<Width, Reverse>(x, heads, first_lane + rank, first_lane + present, op, mask);
  result.total = {lane_scan<Width, Reverse>(rank, present, mask).from_last(result.through.total), heads != 0};
  return result;
}

/// What follows is public, as a member of `kerf`. core/options.cuh says why it is declared here.
namespace without_adl {

/// Start the scan afresh, from `init`, at each flagged item. `flags` is a bool for one item in each thread. For several
/// it is an array with a flag for each, or an integer whose bit i is the flag of item i.
template <class Flags>
KERF_DETAIL_DEVICE auto heads(const Flags& flags) {
  if constexpr (cuda::std::is_same_v<Flags, bool>) {
    return option<heads_option, packed_flags<1>>{{flags ? 1U : 0U}};
  } else if constexpr (is_own_items<const Flags>) {
    const auto packed = detail::pack_flags(detail::checked_own_items<true>(flags));
    return option<heads_option, plain<decltype(packed)>>{packed};
  } else {
    static_assert(cuda::std::is_integral_v<Flags>,
                  "kerf: heads takes the flags of a thread's own items: a bool, an array of them, or a bit mask");
    return option<heads_option, Flags>{flags};
  }
}

}  // namespace without_adl
}  // namespace kerf::detail
