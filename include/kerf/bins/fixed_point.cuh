// Floating weights as integers, whose sum does not depend on the order of the additions.
#pragma once

#include <kerf/bins/exact.cuh>

namespace kerf {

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
  }

  /// Whether the bound is finite and not negative.
  [[nodiscard]] __host__ __device__ bool valid() const { return unit_ != 0; }

  /// The nearest number of units. NaN gives 0, and so does a weight so far past the bound that it does not fit.
  template <class Weight>
  [[nodiscard]] __host__ __device__ long long encode(Weight weight) const {
    static_assert(detail::is_binnable<Weight>, "kerf: a weight must be an integer or a float of up to 64 bits");
    const double units = detail::to_double(weight) * units_in_one_;
    return fabs(units) < 0x1p63 ? llrint(units) : 0;
  }

  /// The value of an encoded weight, or of a sum of them.
  [[nodiscard]] __host__ __device__ double decode(long long units) const { return static_cast<double>(units) * unit_; }

 private:
  static constexpr int largest_shift = 1022;  // the unit and its inverse are both normal doubles

  double units_in_one_ = 0;
  double unit_ = 0;
};

}  // namespace kerf
