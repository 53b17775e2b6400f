// The scan of one value a lane, by shuffles.
#pragma once

#include <kerf/core/items.cuh>
#include <kerf/core/operators.cuh>

namespace kerf::detail {

/// Moves any trivially copyable value between lanes, by applying `shuffle` to each of its 32-bit words.
template <class T, class Shuffle>
KERF_DETAIL_DEVICE T shuffle_words(T value, Shuffle shuffle) {
  constexpr int count = (sizeof(T) + 3) / 4;
  unsigned words[count] = {};
  detail::copy_bits(words, value);
  KERF_DETAIL_UNROLL
  for (int i = 0; i < count; ++i) words[i] = shuffle(words[i]);
  detail::copy_bits(value, words);
  return value;
}

/// What a scan across threads tells each of them.
template <class T>
struct scanned {
  maybe<T> before;  // the values visited before this thread's
  T through;        // those and its own
  T total;          // all values
};

/// `Width` neighbouring lanes, of which the first `present` hold a value.
///
/// A mask may name lanes that a partial warp lacks: a shuffle waits only for threads that exist. None is ever read.
template <int Width, bool Reverse>
class lane_group {
 public:
  KERF_DETAIL_DEVICE lane_group(int lane, int present, unsigned mask = all_lanes)
      : present_(present), position_(Reverse ? present - 1 - lane : (lane < present ? lane : -1)), mask_(mask) {}

  /// Whether this lane is visited last, so that its inclusive result is the group's total.
  [[nodiscard]] KERF_DETAIL_DEVICE bool is_last() const { return present_ > 0 && position_ == present_ - 1; }

  /// Gives `before` and `through`. Each round takes `Radix - 1` values at once, so a higher radix has fewer rounds to
  /// wait for and more shuffles to issue.
  template <int Radix, int Mode, class T, class Op>
  KERF_DETAIL_DEVICE scanned<T> scan(const T& x, Op& op) const {
    scanned<T> result = {{x, position_ > 0}, x, x};
    KERF_DETAIL_UNROLL
    for (int stride = 1; stride < Width; stride *= Radix) {
      const T offered = result.through;
      KERF_DETAIL_UNROLL
      for (int distance = stride; distance < smaller(stride * Radix, Width); distance += stride) {
        const maybe<T> earlier = {from_earlier(offered, distance), position_ >= distance};
        result.through = detail::combine(earlier, result.through, op);
        if (Mode == 1)
          result.before.value = distance == 1 ? earlier.value : detail::combine(earlier, result.before.value, op);
      }
    }
    if constexpr (Mode == 0 && Width > 1) result.before.value = from_earlier(result.through, 1);
    if constexpr (Mode == 2) result.before.value = result.through - x;
    return result;
  }

  /// The value of the lane that is visited last.
  template <class T>
  KERF_DETAIL_DEVICE T from_last(const T& x) const {
    const int source = Reverse ? 0 : larger(present_ - 1, 0);
    return detail::shuffle_words(x, [&](unsigned word) { return __shfl_sync(mask_, word, source, Width); });
  }

 private:
  template <class T>
  KERF_DETAIL_DEVICE T from_earlier(const T& x, int distance) const {
    return detail::shuffle_words(x, [&](unsigned word) {
      if constexpr (Reverse) {
        return __shfl_down_sync(mask_, word, position_ >= distance ? static_cast<unsigned>(distance) : 0U, Width);
      } else {
        return __shfl_up_sync(mask_, word, static_cast<unsigned>(distance), Width);
      }
    });
  }

  int present_;
  int position_;  // in visiting order; negative without a value
  unsigned mask_;
};

}  // namespace kerf::detail
