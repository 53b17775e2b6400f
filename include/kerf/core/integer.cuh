// Integer helpers that mean the same in host and device code.
#pragma once

#include <kerf/core/libcudacxx.cuh>

namespace kerf::detail {

template <class T>
__host__ __device__ constexpr T smaller(T a, T b) {
  return b < a ? b : a;
}

template <class T>
__host__ __device__ constexpr T larger(T a, T b) {
  return a < b ? b : a;
}

/// `a / b` rounded up, for `a` >= 0 and `b` > 0 whose sum does not overflow.
template <class T>
__host__ __device__ constexpr T divide_up(T a, T b) {
  return (a + b - 1) / b;
}

/// The first multiple of the power of two `step` that is not below `x`.
template <class T>
__host__ __device__ constexpr T round_up(T x, T step) {
  return (x + step - 1) & ~(step - 1);
}

__host__ __device__ constexpr bool is_power_of_two(size_t x) { return x != 0 && (x & (x - 1)) == 0; }

/// The largest value of an integer type of up to 64 bits.
template <class Integer>
inline constexpr unsigned long long largest_integer =
    ~0ULL >> (64 - (8 * smaller<size_t>(sizeof(Integer), 8)) + (cuda::std::is_signed_v<Integer> ? 1 : 0));

/// The bits that the unsigned `x` needs: 0 for 0.
template <class Unsigned>
__host__ __device__ constexpr int bit_length(Unsigned x) {
  return int{8 * sizeof(x)} - cuda::std::countl_zero(x);
}

/// 2^32 over the golden ratio. Its multiples spread evenly spaced numbers over all 32 bits.
inline constexpr unsigned golden_step = 0x9e3779b9U;

/// Fibonacci hashing: the slot of `x` in a table of `1 << bits`.
__host__ __device__ constexpr unsigned hashed(unsigned x, int bits) { return (x * golden_step) >> (32 - bits); }

/// An integer of any type as an unsigned one of at least 32 bits, in which a negative value is 2^31 or more.
/// One comparison then tests both ends of a range.
template <class Integer>
__host__ __device__ constexpr auto as_index(Integer x) {
  if constexpr (cuda::std::is_enum_v<Integer>) {
    return detail::as_index(static_cast<cuda::std::underlying_type_t<Integer>>(x));
  } else {
    return static_cast<cuda::std::make_unsigned_t<decltype(+x)>>(+x);
  }
}

template <class T>
inline constexpr bool is_integer = cuda::std::is_integral_v<T> || cuda::std::is_enum_v<T>;

/// A count of any integer type in 32 bits. One that is negative or does not fit becomes 2^31 or more.
template <class Integer>
__host__ __device__ constexpr unsigned saturated_count(Integer count) {
  static_assert(is_integer<Integer>, "kerf: a count must be an integer");
  const auto index = detail::as_index(count);
  return static_cast<unsigned>(smaller<decltype(index)>(index, 0xffffffffU));
}

}  // namespace kerf::detail
