// What a window call computes: how far a window reaches, what lies past the ends of a line, the operator and the
// transform. A *line* is a row or a column of an image, or a range.
#pragma once

#include <kerf/core/items.cuh>
#include <kerf/core/operators.cuh>
#include <kerf/core/options.cuh>

namespace kerf {
namespace detail {

/// The limit keeps the carries of one segment within a block's shared memory; see tile.cuh.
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

/// The least reach that gives the same windows. With the border skipped, a window gains nothing by reaching further
/// than the line is long.
__host__ __device__ constexpr window_reach clamped_reach(window_reach reach, size_t size, border_rule border) {
  const unsigned most = border == border_rule::skip ? saturated_count(larger<size_t>(size, 1) - 1) : ~0U;
  return {smaller(reach.before, most), smaller(reach.after, most)};
}

/// Wraps an operator for totals whose items may all have been skipped. An operator needs no identity, so a total has a
/// flag that says whether it is empty.
template <class T, class Op, bool Pads = sums_numbers<T, Op>>
struct skipping_op {
  using total = maybe<T>;
  Op op;

  KERF_DETAIL_DEVICE total operator()(const total& a, const total& b) { return detail::combine(a, b, op); }
  KERF_DETAIL_DEVICE Op& on_items() { return op; }
  KERF_DETAIL_DEVICE static total of(const T& item, bool skipped) { return {item, !skipped}; }
  KERF_DETAIL_DEVICE static T value(const total& x) { return x.value; }
  KERF_DETAIL_DEVICE static bool is_empty(const total& x) { return !x.present; }
  KERF_DETAIL_DEVICE static void pad(T& /*skipped*/) {}
};

/// A sum of numbers needs no flag: `pad` overwrites a skipped item with the identity.
template <class T, class Op>
struct skipping_op<T, Op, true> : Op {
  using total = T;

  KERF_DETAIL_DEVICE Op& on_items() { return *this; }
  KERF_DETAIL_DEVICE static total of(const T& item, bool /*skipped*/) { return item; }
  KERF_DETAIL_DEVICE static T value(const total& x) { return x; }
  KERF_DETAIL_DEVICE static bool is_empty(const total& /*x*/) { return false; }
  KERF_DETAIL_DEVICE static void pad(T& skipped) { skipped = sum::identity<T>(); }
};

/// What to compute, in the accumulator type `A`.
template <class A, class Op, class Transform>
struct window_reduction {
  using accumulator = A;
  using op_type = skipping_op<A, Op>;
  using total = typename op_type::total;

  /// Whether this is a sum of numbers, whose totals need no flag.
  static constexpr bool plain_sum = sums_numbers<A, Op>;

  op_type op;
  Transform transform;
  border_rule border;

  /// An item as the operator takes it.
  template <class In>
  KERF_DETAIL_DEVICE A accumulator_for(const In& item) {
    return detail::as_item<A>(transform(item));
  }

  /// The reduction for a box's second pass, whose items are already transformed.
  [[nodiscard]] __host__ __device__ window_reduction<A, Op, unchanged> without_transform() const {
    return {op, {}, border};
  }
};

template <class A, class... Options>
__host__ __device__ auto make_window_reduction(const Options&... options) {
  static_assert(is_copied_as_bytes<A>, "kerf: a window's accumulator must be trivially copyable");
  auto op = detail::option_or<op_option>(sum{}, options...);
  auto transform = detail::option_or<transform_option>(unchanged{}, options...);
  return window_reduction<A, decltype(op), decltype(transform)>{
      {op}, transform, detail::option_or<border_option>(border_rule::skip, options...)};
}

// The default sum must not wrap in an integer of 8 or 16 bits, since most sums of pixels would. The block and device
// calls check that with the following.

/// Whether a `Sum` has room for several items of any value. Floats into integers are refused elsewhere.
template <class Sum, class Item>
inline constexpr bool has_room_for_sums =
    !is_narrow_integer<Sum> || truncates<Sum, Item> ||
    (sizeof(Sum) > 1 && sizeof(Item) == 1 && (cuda::std::is_signed_v<Sum> || !cuda::std::is_signed_v<Item>));

/// How many 8-bit items of any value a 16-bit `Sum` can hold.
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
