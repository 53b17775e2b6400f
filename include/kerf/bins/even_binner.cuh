// How even_bins finds the exact bin of a sample. It takes the first of these methods that is sure of the answer:
//
// 1. A multiplication, for integer samples between integer bounds that are up to 2^63 apart, such as timestamps.
// 2. An estimate in float, for most samples that fit in a float (even_estimates.cuh).
// 3. An estimate in two doubles, for samples on or beside an edge, such as round decimals.
// 4. Bisection in 128-bit integers, which is many times slower.
//
// A sample very near an edge needs the last method if the bounds differ by many powers of ten, if there are millions of
// bins, or if integers beyond 2^51 are mixed with floats. All samples need it if a bin is narrower than about 2^-46 of
// the bounds' magnitude, and under the -ffast-math of g++ or clang, which breaks the estimates' error bounds.
#pragma once

#include <kerf/bins/binner.cuh>
#include <kerf/bins/even_estimates.cuh>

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

  /// Whether the width is at most 2^16, so that 32 binary places are enough.
  [[nodiscard]] __host__ __device__ constexpr bool is_short() const { return short_width_ != 0; }

  /// The bin for a short width. It takes any offset, and gives `bins` for one that is the width or more.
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

/// The same for a width up to 2^63. A product in doubles gives the bin or the one before, and the remainder says which.
class wide_divider {
 public:
  wide_divider() = default;
  __host__ __device__ wide_divider(unsigned bins, uint64 width)
      : width_(width), scale_(bins / static_cast<double>(width) * (1 - 0x1p-40)) {}

  [[nodiscard]] __host__ __device__ bool usable() const { return width_ != 0; }

  __host__ __device__ int operator()(uint64 offset, unsigned bins) const {
    const auto bin = static_cast<unsigned>(static_cast<double>(offset) * scale_);
    // Both products may wrap, but their difference is under two widths.
    return static_cast<int>(bin + ((offset * bins) - (width_ * bin) >= width_ ? 1 : 0));
  }

 private:
  uint64 width_ = 0;
  double scale_ = 0;  // too low by more than all rounding errors, and by less than a bin in 2^31
};

/// The bin of `sample`, by bisection in exact arithmetic. It is known to lie from `first` to `last`, where -1 stands
/// for below the interval, and `bins` for its upper edge and above. `upper_edge_bin` is the result for `hi` itself.
template <class Sample, class Lo, class Hi>
KERF_DETAIL_RARE int search_exactly(Sample sample, Lo lo, Hi hi, int bins, int upper_edge_bin, int first, int last) {
  product sides[3] = {
      {detail::exactly(sample), static_cast<unsigned>(bins)}, {detail::exactly(lo), 0}, {detail::exactly(hi), 0}};
  if (!sides[0].number.finite || is_below(sides[2].number, sides[0].number)) return -1;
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
  return first < bins ? first : upper_edge_bin;
}

/// The state of an even_bins: the interval, and the constants of each method.
template <class Lo, class Hi>
struct even_binner {
  static constexpr bool bounds_are_integers = cuda::std::is_integral_v<Lo> && cuda::std::is_integral_v<Hi>;
  template <class T>
  static constexpr bool fits_in_int = cuda::std::is_same_v<decltype(+detail::unpacked(T{})), int>;
  template <class Sample>
  static constexpr bool multiplies = bounds_are_integers && cuda::std::is_integral_v<Sample>;
  /// With such types, x - lo wraps to more than the width if x < lo. So one comparison tests both ends.
  template <class Sample>
  static constexpr bool all_fit_in_int = fits_in_int<Sample> && fits_in_int<Lo> && fits_in_int<Hi>;

  Lo lo;
  Hi hi;
  unsigned size;
  unsigned bins = 0;        // the size if the binner is valid, and otherwise 0
  int upper_edge_bin = -1;  // the bin of `hi` itself: the last one if the interval is closed
  bool wide = false;        // too wide for the multiplier
  bin_multiplier multiplier;
  wide_divider divider;
  float_estimate in_float;
  double_estimate in_double;

  __host__ __device__ even_binner(Lo from, Hi to, unsigned n) : lo(from), hi(to), size(n) {
    const exact_number lower = detail::exactly(lo);
    const exact_number upper = detail::exactly(hi);
    if (!lower.finite || !upper.finite || !is_below(lower, upper) || size == 0 || size > max_bins) return;
    bins = size;
    const even_interval interval = {detail::to_double(lo),
                                    detail::to_double(hi),
                                    bins,
                                    smaller(lower.lowest_bit(), upper.lowest_bit()),
                                    larger(lower.exponent, upper.exponent) + 64,
                                    !lower.fits_in_double() || !upper.fits_in_double()};
    in_double = double_estimate(interval);
    in_float = float_estimate(interval, in_double);
    if constexpr (bounds_are_integers) {
      const uint64 width = static_cast<uint64>(+hi) - static_cast<uint64>(+lo);
      // A width of 2^64 or more, from a negative bound to an unsigned one, wraps.
      const bool huge = interval.hi - interval.lo > 0x1p63;
      wide = width > bin_multiplier::widest || huge;
      if (!wide) multiplier = bin_multiplier(bins, width);
      if (wide && !huge) divider = wide_divider(bins, width);
    }
  }

  [[nodiscard]] __host__ __device__ bool valid() const { return bins != 0; }

  template <class Sample>
  [[nodiscard]] __host__ __device__ int operator()(Sample x) const {
    static_assert(is_binnable<Sample>, "kerf: even_bins takes integers and floats of up to 64 bits");
    if constexpr (multiplies<Sample>) {
      if (narrow()) return by_multiplier(x);
      if (divider.usable()) return by_divider(x);
    }
    if constexpr (floats_keep_order) {
      if constexpr (fits_in<Sample, float>) {
        const auto estimate = in_float(detail::to_real<float>(x));
        if (estimate.sure && in_float.usable() && estimate.bin != bins) {
          return estimate.bin < bins ? static_cast<int>(estimate.bin) : -1;
        }
      }
      return from_double_estimate(x);
    } else {
      return valid() ? exactly_between(x, -1, static_cast<int>(bins)) : -1;
    }
  }

  template <class Integer>
  [[nodiscard]] __host__ __device__ unsigned offset_of(Integer x) const {
    return static_cast<unsigned>(+x) - static_cast<unsigned>(+lo);
  }

  /// Whether integer bounds are close enough for the multiplier.
  [[nodiscard]] __host__ __device__ bool narrow() const { return (fits_in_int<Lo> && fits_in_int<Hi>) || !wide; }

  template <class Sample>
  [[nodiscard]] __host__ __device__ int by_multiplier(Sample x) const {
    const unsigned offset = offset_of(x);
    const int bin = multiplier(offset);
    if constexpr (all_fit_in_int<Sample>) {
      const unsigned last = offset_of(hi) - (upper_edge_bin < 0 ? 1 : 0);
      return offset <= last ? detail::smaller(bin, static_cast<int>(bins) - 1) : -1;
    } else {
      if (!valid() || !detail::at_most(lo, x) || !detail::at_most(x, hi)) return -1;
      return detail::at_most(hi, x) ? upper_edge_bin : bin;
    }
  }

  template <class Sample>
  [[nodiscard]] __host__ __device__ int by_divider(Sample x) const {
    if (!detail::at_most(lo, x) || detail::at_most(hi, x)) {
      return detail::at_most(hi, x) && detail::at_most(x, hi) ? upper_edge_bin : -1;
    }
    return divider(static_cast<uint64>(+x) - static_cast<uint64>(+lo), bins);
  }

  template <class Sample>
  [[nodiscard]] __host__ __device__ int from_double_estimate(Sample x) const {
    const double value = detail::to_double(x);
    const auto estimate = in_double(x);
    if (estimate.sure && estimate.bin < bins) return static_cast<int>(estimate.bin);
    if (estimate.edge > bins || !valid()) return -1;
    if (estimate.sure) return value == detail::to_double(hi) ? upper_edge_bin : -1;
    // Many samples may equal `lo`, such as the zeros of a sparse array.
    if (value == detail::to_double(lo) && fabs(value) < 0x1p53) return 0;
    const auto edge = static_cast<int>(estimate.edge);
    return exactly_between(x, edge - 1, in_double.usable() ? edge : static_cast<int>(bins));
  }

  template <class Sample>
  [[nodiscard]] __host__ __device__ int exactly_between(Sample x, int first, int last) const {
    return detail::search_exactly(detail::unpacked(x), detail::unpacked(lo), detail::unpacked(hi),
                                  static_cast<int>(bins), upper_edge_bin, first, last);
  }
};

}  // namespace kerf::detail
