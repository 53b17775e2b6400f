// The Kogge-Stone scan of one value in each lane, by shuffles.
#pragma once

#include <kerf/arch/registers.cuh>
#include <kerf/arch/shuffles.cuh>
#include <kerf/core/items.cuh>
#include <kerf/core/operators.cuh>

namespace kerf::detail {

/// Moves any trivially copyable value between lanes, by applying `shuffle` to each of its 32-bit words.
template <class T, class Shuffle>
KERF_DETAIL_DEVICE T shuffle_words(T value, Shuffle shuffle) {
  constexpr int count = (sizeof(T) + 3) / 4;
  unsigned words[count] = {};
  detail::copy_bits(words, value);
  KERF_DETAIL_UNROLL_WORDS(count)
  for (int i = 0; i < count; ++i) words[i] = shuffle(words[i]);
  detail::copy_bits(value, words);
  return value;
}

/// An integer sum with `x` taken out again. Integers wrap, so this is exactly the sum of the other terms.
template <class T>
KERF_DETAIL_DEVICE T without(T total, T x) {
  return static_cast<T>(detail::as_index(total) - detail::as_index(x));
}

/// An absent value. Its bits are zero.
template <class T>
KERF_DETAIL_DEVICE maybe<T> nothing() {
  return {detail::blank<T, 1>()[0], false};
}

/// As `combine`. For a sum of integers it is one predicated addition.
template <class T, class Op>
KERF_DETAIL_DEVICE T prepended(const maybe<T>& earlier, const T& x, Op& op) {
  if constexpr (sums_integers<T, Op>) {
    return static_cast<T>(detail::add_if(earlier.present, detail::as_index(earlier.value), detail::as_index(x)));
  } else {
    return detail::combine(earlier, x, op);
  }
}

/// The lane that is visited first in the subwarp of `lane`, if the first `present` lanes of the warp take part. For a
/// lane that does not, it is that lane itself.
template <int Width, bool Reverse>
KERF_DETAIL_DEVICE int first_visited(int lane, int present) {
  if (present < warp_size && lane >= present) return lane;
  if (!Reverse) return lane & -Width;
  return present < warp_size ? smaller(lane | (Width - 1), present - 1) : lane | (Width - 1);
}

/// The `x` of the lane that is visited `distance` before this one. It is absent if that is before the lane `first`.
template <bool Reverse, class T>
KERF_DETAIL_DEVICE maybe<T> shuffle_within(const T& x, int distance, int lane, int first, unsigned mask = all_lanes) {
  bool exists = false;
  const T value = detail::shuffle_words(
      x, [&](unsigned word) { return detail::shuffle_to_limit<Reverse>(mask, word, distance, lane, first, exists); });
  return {value, exists};
}

/// What a scan across threads tells each of them.
template <class T>
struct scanned {
  maybe<T> before;  // the values visited before this thread's: the exclusive result
  T through;        // those and its own: the inclusive result
  T total;          // all values
};

/// What is known at compile time about the threads that hold a value.
enum class presence : unsigned char {
  rows,  // the first few of each row, where a warp may hold several rows
  some,  // the first few
  all,   // every thread, though the last warp may be partial
  full,  // every thread, in whole warps
};

/// `Width` neighbouring lanes, of which the first `present` hold a value.
///
/// A mask may name lanes that a partial warp lacks: a shuffle waits only for threads that exist. None is ever read.
template <int Width, bool Reverse, presence Presence = presence::some>
class lane_scan {
 public:
  KERF_DETAIL_DEVICE lane_scan(int lane, int present, unsigned mask = all_lanes)
      : lane_(lane), present_(Presence == presence::full ? Width : present), mask_(mask) {}

  [[nodiscard]] KERF_DETAIL_DEVICE bool takes_part() const { return Presence > presence::some || lane_ < present_; }

  /// Whether this lane is visited last, so that its inclusive result is the total of all.
  [[nodiscard]] KERF_DETAIL_DEVICE bool is_last() const {
    return Reverse ? lane_ == 0 && takes_part() : lane_ == present_ - 1;
  }

  /// Gives `before` and `through`. Each round takes `Radix - 1` values at once, so a higher radix has fewer rounds to
  /// wait for and more shuffles to issue.
  template <int Radix = 2, class T, class Op>
  KERF_DETAIL_DEVICE scanned<T> scan(const T& x, Op& op) const {
    // The exclusive result costs an operator call in each round, or one more shuffle at the end. The shuffle is faster
    // only with five rounds.
    constexpr bool shuffles_before = Radix == 2 && Width == warp_size;
    scanned<T> result = {{x, Width > 1 && (Reverse ? lane_ + 1 < present_ : lane_ > 0 && takes_part())}, x, x};
    KERF_DETAIL_UNROLL
    for (int stride = 1; stride < Width; stride *= Radix) {
      maybe<T> earlier = from_earlier<Op>(result.through, stride);
      KERF_DETAIL_UNROLL
      for (int distance = 2 * stride; distance < smaller(stride * Radix, Width); distance += stride) {
        earlier.value = detail::prepended(from_earlier<Op>(result.through, distance), earlier.value, op);
      }
      result.through = detail::prepended(earlier, result.through, op);
      if constexpr (!shuffles_before && !sums_integers<T, Op>) {
        result.before.value = stride == 1 ? earlier.value : detail::prepended(earlier, result.before.value, op);
      }
    }
    if constexpr (sums_integers<T, Op>) {
      result.before = {detail::without(result.through, x), true};
    } else if constexpr (shuffles_before) {
      result.before.value = from_earlier<Op>(result.through, 1).value;
    }
    return result;
  }

  /// The same, with `total`.
  template <class T, class Op>
  KERF_DETAIL_DEVICE scanned<T> scan_with_total(const T& x, Op& op) const {
    scanned<T> result = scan(x, op);
    result.total = from_last(result.through);
    return result;
  }

  /// Some rounds of an inclusive scan: turns the total of the last `From` lanes into that of the last `To`.
  template <int From, int To, class T, class Op>
  KERF_DETAIL_DEVICE T extend(T total, Op& op) const {
    KERF_DETAIL_UNROLL
    for (int stride = From; stride < To; stride *= 2) {
      total = detail::prepended(from_earlier<Op>(total, stride), total, op);
    }
    return total;
  }

  /// The value of the lane that is visited last.
  template <class T>
  KERF_DETAIL_DEVICE T from_last(const T& x) const {
    const int source = Reverse ? 0 : larger(present_ - 1, 0);
    return detail::shuffle_words(x, [&](unsigned word) { return __shfl_sync(mask_, word, source, Width); });
  }

 private:
  /// The value of the lane that is visited `distance` before this one, if both take part.
  template <class Op, class T>
  KERF_DETAIL_DEVICE maybe<T> from_earlier(const T& x, int distance) const {
    bool exists = Reverse ? lane_ < present_ - distance : (takes_part() ? lane_ : 0) >= distance;
    // The first word's shuffle also says whether the source lane is in range, which saves the comparison above. That
    // ignores absent lanes, so it is used only if there are none, or if the operator accepts any bits.
    bool unused = false;
    bool* in_range =
        Presence > presence::some || (Presence == presence::some && sums_numbers<T, Op>) ? &exists : &unused;
    const T value = detail::shuffle_words(x, [&](unsigned word) {
      if constexpr (Reverse) {
        return __shfl_down_sync(mask_, word, as_index(Presence == presence::full || exists ? distance : 0), Width);
      } else {
        return detail::shuffle_up<Width>(mask_, word, distance, lane_, *cuda::std::exchange(in_range, &unused));
      }
    });
    return {value, exists};
  }

  int lane_;
  int present_;
  unsigned mask_;
};

}  // namespace kerf::detail
