// A line is a row or a column of an image, or a range. This file says how far a window reaches along a line, what lies
// past the line's ends, and how a thread reads it.
#pragma once

#include <kerf/core/items.cuh>
#include <kerf/core/options.cuh>

namespace kerf {
namespace detail {

/// The limit keeps the carries of one segment within a block's shared memory; see plan.cuh.
inline constexpr int max_window_radius = 1 << 16;

/// How far a window reaches to either side of its item. A number that is negative or too large is kept as 2^31 or more.
struct window_reach {
  unsigned before;
  unsigned after;

  __host__ __device__ constexpr window_reach(unsigned items_before, unsigned items_after)
      : before(items_before), after(items_after) {}

  template <class Integer>
  // NOLINTNEXTLINE(google-explicit-constructor): a radius is a reach
  __host__ __device__ constexpr window_reach(Integer radius)
      : before(detail::saturated_count(radius)), after(detail::saturated_count(radius)) {}

  [[nodiscard]] __host__ __device__ constexpr unsigned furthest() const { return larger(before, after); }
};

template <class T>
inline constexpr bool is_centred = !cuda::std::is_same_v<T, window_reach>;

/// The number that an error message prints: a radius as it was given, or the longer side of a reach. That is -1 if the
/// side is negative or 2^31 or more.
template <class Reach>
__host__ __device__ constexpr long long for_message(Reach reach) {
  if constexpr (is_centred<Reach>) {
    return static_cast<long long>(reach);
  } else {
    return larger(static_cast<int>(reach.furthest()), -1);
  }
}

enum class border_rule : unsigned char { skip, clamp, mirror };

struct border_option;

/// A row or a column, whose items are `stride` elements apart.
template <class T>
struct line {
  T* data;
  size_t stride;
  size_t size;
};

/// The part of a line that the windows of one tile read, with its borders. It is short enough for 32-bit positions.
/// They count from the tile's first item, and may lie past either end of the line.
template <class T>
class bordered_line {
 public:
  KERF_DETAIL_DEVICE bordered_line(line<const T> whole, size_t first, int radius, border_rule border)
      : stride_(whole.stride), first_(static_cast<int>(smaller(first, static_cast<size_t>(radius)))), border_(border) {
    const size_t origin = first - static_cast<size_t>(first_);
    data_ = whole.data + (origin * stride_);
    size_ = static_cast<int>(smaller<size_t>(whole.size - origin, longest));
  }

  [[nodiscard]] KERF_DETAIL_DEVICE size_t stride() const { return stride_; }

  /// Whether all `count` items from `position` on are inside the line.
  [[nodiscard]] KERF_DETAIL_DEVICE bool contains(int position, int count) const {
    return first_ + position >= 0 && first_ + position + count <= size_;
  }

  /// The items at `position`, `position + step` and so on, which must be inside the line. `stride` equals stride(); a
  /// caller passes a constant where it can.
  template <int Count>
  [[nodiscard]] KERF_DETAIL_DEVICE items<T, Count> read_inside(int position, int step, size_t stride) const {
    const T* address = data_ + (static_cast<size_t>(first_ + position) * stride);
    items<T, Count> values;
    KERF_DETAIL_UNROLL
    for (int i = 0; i < Count; ++i) values[i] = address[static_cast<size_t>(i * step) * stride];
    return values;
  }

  /// The same for any positions. In place of a skipped item it reads the nearest one, so that a user's functions see
  /// only real items.
  template <int Count>
  [[nodiscard]] KERF_DETAIL_DEVICE items<T, Count> read(int position, int step) const {
    int indices[Count];
    if (border_ == border_rule::mirror && size_ > 1) {
      const int period = 2 * (size_ - 1);
      const int advance = step % period;
      int phase = (first_ + position) % period;
      if (phase < 0) phase += period;
      KERF_DETAIL_UNROLL
      for (int i = 0; i < Count; ++i) {
        indices[i] = smaller(phase, period - phase);
        phase += phase + advance < period ? advance : advance - period;
      }
    } else {
      KERF_DETAIL_UNROLL
      for (int i = 0; i < Count; ++i) indices[i] = larger(smaller(first_ + position + (i * step), size_ - 1), 0);
    }
    items<T, Count> values;
    KERF_DETAIL_UNROLL
    for (int i = 0; i < Count; ++i) values[i] = data_[static_cast<unsigned>(indices[i]) * stride_];
    return values;
  }

  /// Bit i says whether the item at `position + i` is skipped.
  template <int Count>
  [[nodiscard]] KERF_DETAIL_DEVICE unsigned skipped(int position) const {
    if (border_ != border_rule::skip) return 0;
    const auto bits_below = [](int bit) { return (1U << larger(smaller(bit, Count), 0)) - 1; };
    return bits_below(-first_ - position) | (bits_below(Count) & ~bits_below(size_ - first_ - position));
  }

 private:
  /// Longer than any tile with its halo, and short enough for a mirror's period to fit an int.
  static constexpr int longest = 1 << 29;

  const T* data_;
  size_t stride_;
  int size_;
  int first_;
  border_rule border_;
};

/// The least reach that gives the same windows. With the border skipped, a window gains nothing by reaching further
/// than the line is long.
__host__ __device__ constexpr window_reach clamped_reach(window_reach reach, size_t size, border_rule border) {
  const unsigned most = border == border_rule::skip ? saturated_count(larger<size_t>(size, 1) - 1) : ~0U;
  return {smaller(reach.before, most), smaller(reach.after, most)};
}

}  // namespace detail

/// In place of a radius: the window of item i is `in[i - before]` through `in[i + after]`.
template <class Before, class After>
__host__ __device__ constexpr detail::window_reach reach(Before before, After after) {
  return {detail::saturated_count(before), detail::saturated_count(after)};
}

/// What a window holds where it reaches past an end. The three have one type, so the choice can be made at run time.
namespace border {

/// Nothing: the window is shorter there. This is the default.
KERF_DETAIL_CONSTANT detail::option<detail::border_option, detail::border_rule> skip{detail::border_rule::skip};

/// The item at that end: a a | a b c d | d d.
KERF_DETAIL_CONSTANT detail::option<detail::border_option, detail::border_rule> clamp{detail::border_rule::clamp};

/// The items reflected about the one at that end, as often as it takes: c b | a b c d | c b.
KERF_DETAIL_CONSTANT detail::option<detail::border_option, detail::border_rule> mirror{detail::border_rule::mirror};

}  // namespace border
}  // namespace kerf
