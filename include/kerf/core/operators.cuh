// The default operator and transform, and how to apply an operator that has no identity.
#pragma once

#include <kerf/core/numbers.cuh>

namespace kerf::detail {

template <class T, class = void>
inline constexpr bool has_plus = false;
template <class T>
inline constexpr bool
    has_plus<T, cuda::std::void_t<decltype(cuda::std::declval<const T&>() + cuda::std::declval<const T&>())>> = true;

/// The type in which narrow floats, or their pairs, are summed. Any other type as it is.
template <class T>
using widened =
    cuda::std::conditional_t<is_narrow_float<T>, float, cuda::std::conditional_t<is_narrow_pair<T>, float_pair, T>>;

/// The default operator. Integers wrap, signed ones too. As a device function it makes a host's operator+ an error.
struct sum {
  template <class T>
  KERF_DETAIL_DEVICE T operator()(const T& a, const T& b) const {
    if constexpr (cuda::std::is_integral_v<T>) {
      return static_cast<T>(detail::as_index(a) + detail::as_index(b));
    } else if constexpr (has_plus<T>) {
      return static_cast<T>(a + b);
    } else if constexpr (is_narrow_float<T> || is_narrow_pair<T>) {
      return detail::convert<T>(detail::convert<widened<T>>(a) + detail::convert<widened<T>>(b));
    } else {
      static_assert(has_plus<T>, "kerf: this type has no operator+, so the call needs kerf::op(f)");
      return a;
    }
  }

  /// The number that changes no sum. For floats it is -0, because -0 + 0 is not -0.
  template <class T>
  KERF_DETAIL_DEVICE static T identity() {
    return detail::convert<T>(-0.0F);
  }
};

/// Whether `Op` is the sum of numbers, which has an identity and takes any bits without harm.
template <class T, class Op>
inline constexpr bool sums_numbers = cuda::std::is_same_v<Op, sum> && is_number<T>;

/// Whether it is the sum of integers, which is also exact in any order.
template <class T, class Op>
inline constexpr bool sums_integers =
    cuda::std::is_same_v<Op, sum> && cuda::std::is_integral_v<T> && !cuda::std::is_same_v<T, bool> && sizeof(T) <= 8;

/// The default transform.
struct unchanged {
  template <class T>
  __host__ __device__ constexpr T operator()(const T& x) const {
    return x;
  }
};

template <class T, class From>
inline constexpr bool truncates = cuda::std::is_integral_v<T> && !cuda::std::is_integral_v<From> && is_number<From>;

/// Converts an item to the type in which items are combined.
template <class T, class From>
KERF_DETAIL_DEVICE T as_item(const From& x) {
  static_assert(!truncates<T, From>,
                "kerf: combining in integers would truncate these floats; give the storage, the cells or "
                "kerf::accumulator a floating type, or round them first");
  return detail::convert<T>(x);
}

/// A value that may stand for nothing, which gives every operator an identity. An absent value never reaches an
/// operator. Where `present` is known at compile time, it costs nothing.
template <class T>
struct maybe {
  T value;
  bool present;
};

/// `op(earlier, later)` in their type.
template <class T, class Op>
KERF_DETAIL_DEVICE T apply(Op& op, const T& earlier, const T& later) {
  if constexpr (is_wrapper<T>) {
    T result;
    result.set_combined(op, earlier, later);
    return result;
  } else {
    return detail::convert<T>(op(earlier, later));
  }
}

/// `earlier` followed by `later`.
template <class T, class Op>
KERF_DETAIL_DEVICE T combine(const maybe<T>& earlier, const T& later, Op& op) {
  T result = later;
  if (earlier.present) result = detail::apply(op, earlier.value, later);
  return result;
}

template <class T, class Op>
KERF_DETAIL_DEVICE maybe<T> combine(const maybe<T>& earlier, const maybe<T>& later, Op& op) {
  // Nested conditions would compile to a branch.
  maybe<T> result = {later.present ? later.value : earlier.value, earlier.present || later.present};
  if (earlier.present && later.present) result.value = detail::apply(op, earlier.value, later.value);
  return result;
}

}  // namespace kerf::detail
