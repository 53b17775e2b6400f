// The floating-point methods of even_bins. Each finds the edge nearest to a sample x, and then computes its *side*,
// x * bins - (lo * bins + edge * width), which is negative if x is below that edge. The result is sure if the side is
// at least as large in magnitude as its error bound.
#pragma once

#include <kerf/bins/exact.cuh>

namespace kerf::detail {

/// What the estimates need to know about an interval.
struct even_interval {
  double lo;
  double hi;
  unsigned bins;
  int lowest_bit;  // both bounds are multiples of 2^lowest_bit,
  int top_bit;     // and smaller in magnitude than 2^top_bit
  bool rounded;    // whether a bound is a 64-bit integer that is no double

  [[nodiscard]] __host__ __device__ double magnitude() const { return larger(fabs(lo), fabs(hi)); }

  /// Bins for each unit of length, or 0 if a position in `Real` could be off by half a bin.
  template <class Real>
  [[nodiscard]] __host__ __device__ double scale_in() const {
    using limits = cuda::std::numeric_limits<Real>;
    constexpr auto huge = static_cast<double>((limits::max)());
    const double half_width = (hi / 2) - (lo / 2);  // the whole may overflow
    if (half_width <= 0 || magnitude() > huge) return 0;
    const double scale = bins / 2.0 / half_width;
    if (scale > huge || (sizeof(Real) == 4 && scale < static_cast<double>((limits::min)()))) return 0;
    // 2^-46 covers the doubles here, of which `scale` may be subnormal.
    return magnitude() * scale * ((8 * static_cast<double>(limits::epsilon())) + 0x1p-46) < 1 ? scale : 0;
  }

  /// The exponent of a power of two that keeps the terms of a side from overflow in `Real`.
  template <class Real>
  [[nodiscard]] __host__ __device__ int shift_in() const {
    return smaller(0, cuda::std::numeric_limits<Real>::max_exponent - 3 - top_bit - bit_length(bins));
  }
};

template <class Index>
struct found_bin {
  Index edge;  // more than the number of bins for a sample well outside, and for NaN
  Index bin;   // `edge`, or one less
  bool sure;   // false if rounding may have chosen the wrong one of the two
};

/// Adding this rounds to an integer, and leaves that in the low bits.
template <class Real>
inline constexpr Real rounder = Real{3} * static_cast<Real>(uint64{1} << (cuda::std::numeric_limits<Real>::digits - 2));

template <class Index, class Real>
__host__ __device__ found_bin<Index> bin_beside(Index edge, Real side, Real error_bound) {
  // The sign is read as a bit, because a comparison under --use_fast_math takes a subnormal as zero.
  const auto below = static_cast<Index>(detail::bits_as<bits_of<Real>>(side) >> ((8 * sizeof(Real)) - 1));
  return {edge, edge - below, !(fabs(side) < error_bound)};
}

/// -x, except that zero gives +0. A sample of -0 is then not below an edge at 0.
__host__ __device__ inline double negated(double x) { return x == 0 ? 0 : -x; }

/// The estimate in double-double arithmetic. Each bound is split into a high and a low part, which are so short that
/// their multiples are exact. An edge is then the sum of two doubles, and there is no error, unless the bounds' bits
/// and twice those of `bins` span over 106.
class double_estimate {
 public:
  /// An estimate that is sure of no finite sample.
  double_estimate() = default;

  __host__ __device__ explicit double_estimate(const even_interval& interval) : scale_(interval.scale_in<double>()) {
    using limits = cuda::std::numeric_limits<double>;
    if (!usable()) return;
    offset_ = -interval.lo * scale_;
    const int shift = interval.shift_in<double>();
    const double unit = power_of_two(shift);
    const int bins_bits = bit_length(interval.bins);
    const int split = larger(interval.top_bit + shift + bins_bits - limits::digits, int{limits::min_exponent});
    const auto high_part = [&](double x) { return trunc(x * unit * power_of_two(-split)) * power_of_two(split); };
    const auto low_part = [&](double x) { return (x * unit) - high_part(x); };
    per_sample_ = interval.bins * unit;
    high_ = {high_part(interval.lo) - high_part(interval.hi), negated(high_part(interval.lo) * interval.bins)};
    low_ = {low_part(interval.lo) - low_part(interval.hi), negated(low_part(interval.lo) * interval.bins)};

    const bool exact = shift == 0 && split + bins_bits - interval.lowest_bit <= limits::digits &&
                       interval.lowest_bit >= limits::min_exponent;
    // The low parts are under 2^split, and are rounded four times.
    error_bound_ =
        exact ? 0 : 4 * (interval.bins + 1.0) * ((limits::epsilon() * power_of_two(split)) + (limits::min)());
    wide_error_bound_ =
        error_bound_ + (interval.magnitude() < 0x1p51 ? 0 : interval.magnitude() * 0x1p-50 * per_sample_);
    if (interval.rounded) error_bound_ = wide_error_bound_;
  }

  /// Whether the edge that it gives is always one of the two around the sample.
  [[nodiscard]] __host__ __device__ bool usable() const { return scale_ != 0; }

  [[nodiscard]] __host__ __device__ double error_bound() const { return error_bound_; }

  /// The result is rounded, but has the sign of the exact side. If `sum` and `error` cancel the sample's term, the
  /// difference has under 35 bits, and so is exact.
  [[nodiscard]] __host__ __device__ double side(double x, double edge) const {
    const double high = fused(edge, high_.per_edge, high_.constant);
    const double low = fused(edge, low_.per_edge, low_.constant);
    // Dekker's two-sum, which is exact because `high` is a multiple of the last bit of `low`.
    const double sum = high + low;
    const double error = low - (sum - high);
    return fused(x, per_sample_, sum) + error;
  }

  /// The position of an edge. If the error bound is 0, it is off by a few roundings at most.
  [[nodiscard]] __host__ __device__ double edge_position(double edge) const { return -side(0, edge) / per_sample_; }

  template <class Sample>
  __host__ __device__ found_bin<uint64> operator()(Sample sample) const {
    const double x = detail::to_double(sample);
    const double shifted = fused(x, scale_, offset_) + rounder<double>;
    return detail::bin_beside(detail::bits_as<uint64>(shifted) - detail::bits_as<uint64>(rounder<double>),
                              side(x, shifted - rounder<double>),
                              fits_in<Sample, double> ? error_bound_ : wide_error_bound_);
  }

  /// `operator()` for a sample whose nearest edge is known.
  [[nodiscard]] __host__ __device__ found_bin<unsigned> beside(float x, unsigned edge) const {
    // A GPU subtracts doubles four times as fast as it converts to them.
    const double edge_as_double =
        detail::bits_as<double>(detail::bits_as<uint64>(rounder<double>) | edge) - rounder<double>;
    return detail::bin_beside(edge, side(float_to_double(x), edge_as_double), error_bound_);
  }

 private:
  struct part {
    double per_edge = 0;
    double constant = 0;
  };

  double scale_ = 0;
  double offset_ = 0;
  double per_sample_ = 0;
  part high_;
  part low_;
  double error_bound_ = 1;       // of a side
  double wide_error_bound_ = 1;  // the same where a 64-bit integer may have been rounded to a double
};

/// The estimate in float. It counts edges from the origin, the edge nearest to zero. So its error shrinks with the
/// sample, and it is sure of zeros.
class float_estimate {
 public:
  float_estimate() = default;

  __host__ __device__ float_estimate(const even_interval& interval, const double_estimate& finer) {
    using limits = cuda::std::numeric_limits<float>;
    constexpr auto epsilon = static_cast<double>(limits::epsilon());
    constexpr auto tiny = static_cast<double>((limits::min)());
    const double scale = interval.scale_in<float>();
    if (scale == 0) return;
    const double origin = smaller<double>(larger(rint(-interval.lo * scale), 0.0), interval.bins);
    scale_ = static_cast<float>(scale);
    offset_ = static_cast<float>((-interval.lo * scale) - origin);
    shifted_origin_ = rounder<float> + static_cast<float>(origin);

    const double unit = power_of_two(interval.shift_in<float>());
    const double width = (interval.hi - interval.lo) * unit;
    const double constant = finer.side(0, origin) * unit;
    per_sample_ = static_cast<float>(interval.bins * unit);
    per_edge_ = static_cast<float>(-width);
    constant_ = static_cast<float>(constant);

    // If every edge's term is exact, the one rounding after it keeps the sign.
    const int bits = interval.top_bit + bit_length(interval.bins) - interval.lowest_bit;
    if (bits < limits::digits && interval.lowest_bit >= limits::min_exponent) return;
    error_per_edge_ = static_cast<float>((1.5 * epsilon * width) + (4 * tiny));
    if (constant == 0 && finer.error_bound() == 0) return;
    error_bound_ = static_cast<float>((1.5 * epsilon * fabs(constant)) + (2 * finer.error_bound() * unit) + (4 * tiny));
  }

  /// Whether its results mean anything. There are then under 2^21 bins, and a NaN gets an edge past the last.
  [[nodiscard]] __host__ __device__ bool usable() const { return per_sample_ != 0; }

  __host__ __device__ found_bin<unsigned> operator()(float x) const {
    const float shifted = fused(x, scale_, offset_) + shifted_origin_;
    const float steps = shifted - shifted_origin_;
    return detail::bin_beside(detail::bits_as<unsigned>(shifted) - detail::bits_as<unsigned>(rounder<float>),
                              fused(x, per_sample_, fused(steps, per_edge_, constant_)),
                              fused(fabsf(steps), error_per_edge_, error_bound_));
  }

 private:
  float scale_ = 0;
  float offset_ = 0;
  float shifted_origin_ = 0;
  float per_sample_ = 0;
  float per_edge_ = 0;
  float constant_ = 0;
  float error_per_edge_ = 0;  // the error bound of a side grows by this with each edge from the origin
  float error_bound_ = 0;
};

}  // namespace kerf::detail
