// Exact comparisons between numbers of any types, in integer arithmetic.
#pragma once

#include <kerf/arch/floats.cuh>
#include <kerf/core/operators.cuh>

namespace kerf::detail {

using uint64 = unsigned long long;

/// The unsigned integer as wide as a float or a double.
template <class Real>
using bits_of = cuda::std::conditional_t<sizeof(Real) == 4, unsigned, uint64>;

/// The types that binners take.
template <class T>
inline constexpr bool is_binnable = is_number<T> && sizeof(T) <= 8;

/// Whether every `T` is a `Real`, which is float or double.
template <class T, class Real>
inline constexpr bool fits_in = sizeof(T) < sizeof(Real) || cuda::std::is_same_v<T, Real>;

/// The double nearest to `x`.
template <class T>
__host__ __device__ double to_double(T x) {
  if constexpr (cuda::std::is_integral_v<T> || cuda::std::is_same_v<T, double>) {
    return static_cast<double>(x);
  } else {
    return float_to_double(detail::unpacked(x));
  }
}

template <class Real, class T>
__host__ __device__ Real to_real(T x) {
  if constexpr (sizeof(Real) == 4) {
    return static_cast<float>(detail::unpacked(x));
  } else {
    return detail::to_double(x);
  }
}

/// 2^exponent, which must be a normal double.
__host__ __device__ inline double power_of_two(int exponent) {
  return bits_as<double>(static_cast<uint64>(exponent + 1023) << 52);
}

/// `mantissa` * 2^`exponent`, with a sign. The mantissa has its top bit set, unless it is zero.
struct exact_number {
  /// Below any other exponent, and far from overflow.
  static constexpr int exponent_of_zero = -(1 << 20);

  uint64 mantissa;
  int exponent;
  bool negative;
  bool finite;

  /// The exponent of the lowest bit that is set; above any other for zero.
  [[nodiscard]] __host__ __device__ int lowest_bit() const {
    return mantissa == 0 ? -exponent_of_zero : exponent + cuda::std::countr_zero(mantissa);
  }

  [[nodiscard]] __host__ __device__ bool fits_in_double() const {
    return mantissa << cuda::std::numeric_limits<double>::digits == 0;
  }
};

template <class T>
__host__ __device__ exact_number exactly(T value) {
  const auto x = detail::unpacked(value);
  using number = decltype(detail::unpacked(value));
  exact_number result = {0, 0, false, true};
  if constexpr (cuda::std::is_integral_v<number>) {
    if constexpr (cuda::std::is_signed_v<number>) result.negative = x < 0;
    result.mantissa = result.negative ? 0 - static_cast<uint64>(+x) : static_cast<uint64>(+x);
  } else {
    constexpr int fraction_bits = cuda::std::numeric_limits<number>::digits - 1;
    constexpr int bias = cuda::std::numeric_limits<number>::max_exponent - 1;
    constexpr int all_ones = (2 * bias) + 1;
    constexpr uint64 implied = uint64{1} << fraction_bits;
    const uint64 bits = detail::bits_as<bits_of<number>>(x);
    const int field = static_cast<int>(bits >> fraction_bits) & all_ones;
    result = {(bits & (implied - 1)) | (field == 0 ? 0 : implied), larger(field, 1) - bias - fraction_bits,
              (bits >> ((8 * sizeof(number)) - 1)) != 0, field != all_ones};
  }
  const int shift = 64 - bit_length(result.mantissa);
  result.mantissa <<= shift % 64;
  result.exponent = shift == 64 ? exact_number::exponent_of_zero : result.exponent - shift;
  return result;
}

/// A term of a sum: a two's complement integer of 128 bits, times 2^`exponent`.
struct term {
  uint64 high = 0;
  uint64 low = 0;
  int exponent = exact_number::exponent_of_zero;

  term() = default;

  /// `x * factor`, for a factor below 2^31. Unless it is zero, its magnitude has 124 or 125 bits, the last 29 zeros.
  __host__ __device__ term(exact_number x, unsigned factor, bool subtract) {
    const int shift = 32 - bit_length(factor | 1U);
    const uint64 multiplier = factor << shift;
    const uint64 lower = (x.mantissa & 0xffffffffU) * multiplier;
    const uint64 upper = ((x.mantissa >> 32) * multiplier) + (lower >> 32);
    high = upper >> 3;
    low = (upper << 61) | ((lower & 0xffffffffU) << 29);
    exponent = factor == 0 ? exact_number::exponent_of_zero : x.exponent - shift;
    if (x.negative != subtract) {
      low = 0 - low;
      high = ~high + (low == 0 ? 1 : 0);
    }
  }

  /// Rewrites it with an exponent that is no lower, rounding down.
  __host__ __device__ void align_to(int target) {
    const auto signed_high = [&](int by) { return static_cast<uint64>(static_cast<long long>(high) >> by); };
    const int shift = smaller(target - exponent, 127);
    if (shift >= 64) {
      low = signed_high(shift - 64);
      high = signed_high(63);
    } else if (shift > 0) {
      low = (low >> shift) | (high << (64 - shift));
      high = signed_high(shift);
    }
    exponent = target;
  }

  __host__ __device__ void add(term other) {
    align_to(larger(exponent, other.exponent));
    other.align_to(exponent);
    low += other.low;
    high += other.high + (low < other.low ? 1 : 0);
  }
};

struct product {
  exact_number number;
  unsigned factor;
};

/// Whether a >= b + c. Aligning the terms rounds the smaller ones down. Rounding one term cannot change the sign of the
/// sum, since the others are integers. Two are rounded only if both are shifted by more than 29 bits, and then the
/// third term alone decides the sign.
__host__ __device__ inline bool reaches_sum(const product (&a_b_c)[3]) {
  term total;
  // A loop needs half the registers of unrolled code. Every kernel that might call this has to keep them free.
  KERF_DETAIL_NO_UNROLL
  for (int i = 0; i < 3; ++i) total.add(term(a_b_c[i].number, a_b_c[i].factor, i != 0));
  return (total.high >> 63) == 0;
}

/// Whether a < b, for finite numbers.
__host__ __device__ constexpr bool is_below(exact_number a, exact_number b) {
  const auto is_nearer_zero = [](exact_number x, exact_number y) {
    return x.exponent != y.exponent ? x.exponent < y.exponent : x.mantissa < y.mantissa;
  };
  if (a.negative != b.negative) return a.negative && (a.mantissa | b.mantissa) != 0;
  return a.negative ? is_nearer_zero(b, a) : is_nearer_zero(a, b);
}

/// Whether a <= b, with neither rounded to the other's type. False if either is NaN.
template <class A, class B>
__host__ __device__ bool at_most(A a, B b) {
  using cuda::std::is_integral_v;
  using cuda::std::is_signed_v;
  if constexpr (is_integral_v<A> && is_integral_v<B>) {
    if constexpr (is_signed_v<decltype(+a)> == is_signed_v<decltype(+b)>) {
      return +a <= +b;
    } else if constexpr (is_signed_v<decltype(+a)>) {
      return +a < 0 || detail::as_index(a) <= b;
    } else {
      return +b >= 0 && a <= detail::as_index(b);
    }
  } else if constexpr (fits_in<A, float> && fits_in<B, float>) {
    return float_at_most(detail::to_real<float>(a), detail::to_real<float>(b));
  } else if constexpr (fits_in<A, double> && fits_in<B, double>) {
    return detail::to_double(a) <= detail::to_double(b);
  } else {
    // Rounding keeps the order, so only a tie is in doubt.
    if (detail::to_double(a) != detail::to_double(b)) return detail::to_double(a) < detail::to_double(b);
    return !is_below(detail::exactly(b), detail::exactly(a));
  }
}

}  // namespace kerf::detail
