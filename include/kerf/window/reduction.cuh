// What a window call computes: its operator, transform and border, and the limit on sums in 8 or 16 bits.
#pragma once

#include <kerf/scan/lane_scan.cuh>
#include <kerf/window/line.cuh>

namespace kerf::detail {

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

/// What to compute, in the accumulator type `A`. `Centred` windows reach equally far both ways, which saves the
/// scanning kernel a few instructions.
template <class A, bool Centred, class Op, class Transform>
struct window_reduction {
  static constexpr bool centred = Centred;
  using accumulator = A;
  using op_type = skipping_op<A, Op>;
  using total = typename op_type::total;

  op_type op;
  Transform transform;
  border_rule border;

  /// The same with another transform, and not `Centred`: the staged kernel gains nothing from that.
  template <class Other>
  [[nodiscard]] __host__ __device__ window_reduction<A, false, Op, Other> with_transform(Other other) const {
    return {op, other, border};
  }
};

template <class A, bool Centred, class... Options>
__host__ __device__ auto make_window_reduction(const Options&... options) {
  static_assert(is_copied_as_bytes<A>, "kerf: a window's accumulator must be trivially copyable");
  auto op = detail::option_or<op_option>(sum{}, options...);
  auto transform = detail::option_or<transform_option>(unchanged{}, options...);
  return window_reduction<A, Centred, decltype(op), decltype(transform)>{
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

}  // namespace kerf::detail
