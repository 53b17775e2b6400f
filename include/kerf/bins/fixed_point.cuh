// Floating weights as integers, whose sum does not depend on the order of the additions.
#pragma once

#include <kerf/bins/exact.cuh>
#include <kerf/core/checks.cuh>

namespace kerf {
namespace detail {

struct fixed_point_encoder;

}  // namespace detail

/// Encodes a weight as a whole number of units. The unit is a power of two, at most `bound` / 2^61.
/// `bound` is at least the largest sum of absolute weights in any one bin. It works on the host too.
class fixed_point {
 public:
  __host__ __device__ explicit fixed_point(double bound) {
    const detail::exact_number limit = detail::exactly(bound);
    if (!limit.finite || (limit.negative && limit.mantissa != 0)) return;
    // The bound becomes less than 2^62, which leaves as much again for the rounding of every weight.
    const int shift = detail::smaller(62 - (limit.exponent + 64), largest_shift);
    units_in_one_ = detail::power_of_two(shift);
    unit_ = detail::power_of_two(-shift);
    most_units_ = 2 * (bound * units_in_one_);
  }

  /// Whether the bound is finite and not negative.
  [[nodiscard]] __host__ __device__ bool valid() const { return unit_ != 0; }

  /// The nearest number of units. Traps if the weight is NaN, or so far past the bound that it does not fit.
  template <class Weight>
  [[nodiscard]] __host__ __device__ long long encode(Weight weight) const {
    const double units = in_units(weight);
    detail::require(valid(), "kerf: the bound of fixed_point is negative, NaN or infinite\n");
    detail::require(fits(units), "kerf: fixed_point cannot encode a weight that is NaN, or far past its bound\n");
    return llrint(units);
  }

  /// The value of an encoded weight, or of a sum of them. Past twice the bound it is NaN, because a sum that the caller
  /// made may have wrapped there.
  [[nodiscard]] __host__ __device__ double decode(long long units) const {
    const auto value = static_cast<double>(units);
    return fabs(value) <= most_units_ ? value * unit_ : cuda::std::numeric_limits<double>::quiet_NaN();
  }

 private:
  friend detail::fixed_point_encoder;

  static constexpr int largest_shift = 1022;  // the unit and its inverse are both normal doubles

  template <class Weight>
  [[nodiscard]] __host__ __device__ double in_units(Weight weight) const {
    static_assert(detail::is_binnable<Weight>, "kerf: a weight must be an integer or a float of up to 64 bits");
    return detail::to_double(weight) * units_in_one_;
  }

  /// Whether a `long long` holds that many. False for NaN.
  [[nodiscard]] __host__ __device__ static bool fits(double units) { return fabs(units) < 0x1p63; }

  double units_in_one_ = 0;
  double unit_ = 0;
  double most_units_ = -1;  // that `decode` takes
};

}  // namespace kerf
