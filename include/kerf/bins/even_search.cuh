// The ways in which even_bins finds a bin: by an integer multiplier, by a floating-point estimate, or by exact search.
#pragma once

#include <kerf/bins/exact.cuh>

namespace kerf::detail {

/// floor(offset * bins / width) for an offset below `width` <= 2^32, as a product with bins / width rounded up to 64
/// binary places. The excess is under offset / 2^64 < 1 / width, which never reaches the next integer.
class bin_multiplier {
 public:
  static constexpr uint64 widest = uint64{1} << 32;

  bin_multiplier() = default;
  __host__ __device__ constexpr bin_multiplier(unsigned bins, uint64 width)
      : whole_(static_cast<unsigned>(bins / width)),
        short_width_(width <= 1U << 16 ? static_cast<unsigned>(width) : 0) {
    const uint64 rest = (bins % width) << 32;
    fraction_ = ((rest / width) << 32) + (((rest % width) << 32) / width) + 1;
  }

  __host__ __device__ constexpr int operator()(unsigned offset) const {
    const uint64 lower = uint64{offset} * static_cast<unsigned>(fraction_);
    const uint64 upper = (uint64{offset} * static_cast<unsigned>(fraction_ >> 32)) + (lower >> 32);
    return static_cast<int>((offset * whole_) + static_cast<unsigned>(upper >> 32));
  }

  /// Whether the width is at most 2^16, so that 32 places are enough.
  [[nodiscard]] __host__ __device__ constexpr bool is_short() const { return short_width_ != 0; }

  /// The same for a short width and any offset, of which those from the width on give `bins`.
  [[nodiscard]] __host__ __device__ constexpr unsigned short_product(unsigned offset) const {
    const unsigned within = smaller(offset, short_width_);
    return (within * whole_) +
           static_cast<unsigned>((uint64{within} * (static_cast<unsigned>(fraction_ >> 32) + 1)) >> 32);
  }

 private:
  unsigned whole_ = 0;
  unsigned short_width_ = 0;
  uint64 fraction_ = 0;
};

/// What the estimates need to know about an interval.
struct even_interval {
  double lo;
  double hi;
  unsigned bins;
  int lowest_bit;  // both bounds are multiples of 2^lowest_bit,
  int top_bit;     // and smaller in magnitude than 2^top_bit
};

/// Finds the edge nearest to a sample in `Real` arithmetic, and the side of it on which the sample lies.
template <class Real>
class edge_estimate {
  using limits = cuda::std::numeric_limits<Real>;
  using bits = bits_of<Real>;

 public:
  struct result {
    bits edge;  // more than the number of bins for a sample well outside
    bits bin;   // `edge`, or one less
    bool sure;  // of which
  };

  /// An estimate that is sure of no finite sample.
  edge_estimate() = default;

  __host__ __device__ explicit edge_estimate(const even_interval& interval) {
    constexpr auto epsilon = static_cast<double>(limits::epsilon());
    constexpr auto tiny = static_cast<double>((limits::min)());
    constexpr auto huge = static_cast<double>((limits::max)());
    const double reach = larger(fabs(interval.lo), fabs(interval.hi));
    const double half_width = (interval.hi / 2) - (interval.lo / 2);  // the whole may overflow
    if (half_width <= 0 || reach > huge) return;
    const double scale = interval.bins / 2.0 / half_width;
    // The position must be off by less than half a bin. 2^-46 covers the doubles here, of which `scale` may be
    // subnormal.
    if (scale > huge || (sizeof(Real) == 4 && scale < tiny) || reach * scale * ((8 * epsilon) + 0x1p-46) >= 1) return;
    scale_ = static_cast<Real>(scale);
    offset_ = static_cast<Real>(-interval.lo * scale);

    // x - edge k has the sign of x * bins - k * width - lo * bins. A power of two keeps those terms from overflow.
    const int top_bit = interval.top_bit + bit_length(interval.bins);
    const int shift = smaller(0, limits::max_exponent - 3 - top_bit);
    const double unit = power_of_two(shift);
    const double width = (interval.hi * unit) - (interval.lo * unit);
    const double start = interval.lo * (interval.bins * unit);
    per_sample_ = static_cast<Real>(interval.bins * unit);
    per_edge_ = static_cast<Real>(-width);
    constant_ = start == 0 ? Real{0} : static_cast<Real>(-start);  // +0, so that a sample of -0 is not below 0

    // A 64-bit integer, as a bound or as a sample near the interval, may have been rounded to a double.
    const bool rounded = reach >= 0x1p51;
    if (!rounded && top_bit - interval.lowest_bit < limits::digits && interval.lowest_bit >= limits::min_exponent) {
      doubt_ = -1;  // k * width + lo * bins is exact for every k, and the one rounding after it keeps the sign
      return;
    }
    doubt_per_edge_ = static_cast<Real>(1.5 * epsilon * width);
    doubt_ = static_cast<Real>((1.5 * epsilon * fabs(start)) + (4 * tiny * (interval.bins + 1.0)) +
                               (rounded ? reach * 0x1p-50 * (interval.bins * unit) : 0));
  }

  /// Whether the edge that it gives is always one of the two around the sample.
  [[nodiscard]] __host__ __device__ bool usable() const { return scale_ != 0; }

  __host__ __device__ result operator()(Real x) const {
    // Adding this rounds to an integer, and leaves that in the low bits.
    constexpr Real rounder = Real{3} * static_cast<Real>(uint64{1} << (limits::digits - 2));
    const Real shifted = fused(x, scale_, offset_) + rounder;
    const Real edge = shifted - rounder;
    const Real side = fused(x, per_sample_, fused(edge, per_edge_, constant_));
    const bits index = detail::bits_as<bits>(shifted) - detail::bits_as<bits>(rounder);
    const Real doubt = fused(edge, doubt_per_edge_, doubt_);
    // A double NaN has an index past any bin, so it needs no second look. That of a float may be among 2^31 bins.
    const bool sure = sizeof(Real) == 8 ? !(fabs(side) <= doubt) : fabs(side) > doubt;
    // The sign is read as a bit, because a comparison under --use_fast_math takes a subnormal as zero.
    return {index, index - (detail::bits_as<bits>(side) >> ((8 * sizeof(Real)) - 1)), sure};
  }

 private:
  Real scale_ = 0;
  Real offset_ = 0;
  Real per_sample_ = 0;
  Real per_edge_ = 0;
  Real constant_ = 0;
  Real doubt_per_edge_ = 0;  // with doubt_, a bound on the error of `side`
  Real doubt_ = 1;
};

/// The bin of `sample`, by bisection in exact arithmetic. It is known to lie from `first` to `last`, where -1 stands
/// for below the interval, and `bins` for its upper edge and above. `upper_edge_bin` is the result for `hi` itself.
template <class Sample, class Lo, class Hi>
KERF_DETAIL_RARE int search_exactly(Sample sample, Lo lo, Hi hi, int bins, int upper_edge_bin, int first, int last) {
  product sides[3] = {
      {detail::exactly(sample), static_cast<unsigned>(bins)}, {detail::exactly(lo), 0}, {detail::exactly(hi), 0}};
  if (!sides[0].number.finite) return -1;
  while (first < last) {
    const int edge = last - ((last - 1 - first) / 2);
    // The edge is (lo * (bins - edge) + hi * edge) / bins.
    sides[1].factor = static_cast<unsigned>(bins - edge);
    sides[2].factor = static_cast<unsigned>(edge);
    if (reaches_sum(sides)) {
      first = edge;
    } else {
      last = edge - 1;
    }
  }
  if (first < bins) return first;
  return is_below(sides[2].number, sides[0].number) ? -1 : upper_edge_bin;
}

}  // namespace kerf::detail
