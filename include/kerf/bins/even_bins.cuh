// Bins of equal width, exact for every type of sample.
#pragma once

#include <kerf/bins/even_estimates.cuh>
#include <kerf/bins/even_search.cuh>

namespace kerf {
namespace detail {

/// Bins are numbered by `int`.
inline constexpr unsigned max_bins = 0x7fffffff;

/// Lets the device layer check what a binner was made from.
struct bins_access;
struct even_bins_together;
template <class Lo, class Hi>
class guided_even_bins;

}  // namespace detail

/// Maps x in [lo, hi) to floor((x - lo) * n / (hi - lo)), as exact arithmetic gives it, and any other x to -1.
/// The bounds and the samples are integers or floats of up to 64 bits, in any mix. It works on the host too.
template <class Lo, class Hi = Lo>
class even_bins {
  static_assert(detail::is_binnable<Lo> && detail::is_binnable<Hi>,
                "kerf: the bounds of even_bins must be integers or floats of up to 64 bits");

 public:
  template <class Integer>
  __host__ __device__ even_bins(Lo lo, Hi hi, Integer n) : lo_(lo), hi_(hi), size_(detail::saturated_count(n)) {
    using namespace detail;
    const exact_number lower = detail::exactly(lo);
    const exact_number upper = detail::exactly(hi);
    if (!lower.finite || !upper.finite || !is_below(lower, upper) || size_ == 0 || size_ > max_bins) return;
    bins_ = size_;
    const even_interval interval = {detail::to_double(lo),
                                    detail::to_double(hi),
                                    bins_,
                                    smaller(lower.lowest_bit(), upper.lowest_bit()),
                                    larger(lower.exponent, upper.exponent) + 64,
                                    !lower.fits_in_double() || !upper.fits_in_double()};
    in_double_ = double_estimate(interval);
    in_float_ = float_estimate(interval, in_double_);
    if constexpr (bounds_are_integers) {
      const uint64 width = static_cast<uint64>(+hi) - static_cast<uint64>(+lo);
      // A width of 2^64 or more, from a negative bound to an unsigned one, wraps.
      const bool huge = interval.hi - interval.lo > 0x1p63;
      wide_ = width > bin_multiplier::widest || huge;
      if (!wide_) multiplier_ = bin_multiplier(bins_, width);
      if (wide_ && !huge) divider_ = wide_divider(bins_, width);
    }
  }

  /// The same bins, of which the last also takes `hi`, as in NumPy.
  [[nodiscard]] __host__ __device__ even_bins closed() const {
    even_bins result = *this;
    result.upper_edge_bin_ = static_cast<int>(bins_) - 1;
    return result;
  }

  [[nodiscard]] __host__ __device__ detail::size_t size() const { return size_; }

  /// Whether the bounds are finite, lo < hi, and there are 1 to 2^31 - 1 bins. If not, every sample maps to -1.
  [[nodiscard]] __host__ __device__ bool valid() const { return bins_ != 0; }

  template <class Sample>
  [[nodiscard]] __host__ __device__ int operator()(Sample x) const {
    using namespace detail;
    static_assert(is_binnable<Sample>, "kerf: even_bins takes integers and floats of up to 64 bits");
    if constexpr (multiplies<Sample>) {
      if (narrow()) return by_multiplier(x);
      if (divider_.usable()) return by_divider(x);
    }
    if constexpr (floats_keep_order) {
      if constexpr (fits_in<Sample, float>) {
        const auto estimate = in_float_(detail::to_real<float>(x));
        if (estimate.sure && in_float_.usable() && estimate.bin != bins_) {
          return estimate.bin < bins_ ? static_cast<int>(estimate.bin) : -1;
        }
      }
      return from_double_estimate(x);
    } else {
      return valid() ? exactly_between(x, -1, static_cast<int>(bins_)) : -1;
    }
  }

 private:
  friend detail::bins_access;
  friend detail::even_bins_together;
  friend detail::guided_even_bins<Lo, Hi>;

  static constexpr bool bounds_are_integers = cuda::std::is_integral_v<Lo> && cuda::std::is_integral_v<Hi>;
  template <class T>
  static constexpr bool fits_in_int = cuda::std::is_same_v<decltype(+detail::unpacked(T{})), int>;
  template <class Sample>
  static constexpr bool multiplies = bounds_are_integers && cuda::std::is_integral_v<Sample>;
  /// Then an offset that has wrapped is still past the width, so one comparison tests both ends.
  template <class Sample>
  static constexpr bool all_fit_in_int = fits_in_int<Sample> && fits_in_int<Lo> && fits_in_int<Hi>;

  template <class Integer>
  [[nodiscard]] __host__ __device__ unsigned offset_of(Integer x) const {
    return static_cast<unsigned>(+x) - static_cast<unsigned>(+lo_);
  }

  [[nodiscard]] __host__ __device__ bool narrow() const { return (fits_in_int<Lo> && fits_in_int<Hi>) || !wide_; }

  template <class Sample>
  [[nodiscard]] __host__ __device__ int by_multiplier(Sample x) const {
    using detail::at_most;
    const unsigned offset = offset_of(x);
    const int bin = multiplier_(offset);
    if constexpr (all_fit_in_int<Sample>) {
      const unsigned last = offset_of(hi_) - (upper_edge_bin_ < 0 ? 1 : 0);
      return offset <= last ? detail::smaller(bin, static_cast<int>(bins_) - 1) : -1;
    } else {
      if (!valid() || !at_most(lo_, x) || !at_most(x, hi_)) return -1;
      return at_most(hi_, x) ? upper_edge_bin_ : bin;
    }
  }

  template <class Sample>
  [[nodiscard]] __host__ __device__ int by_divider(Sample x) const {
    using detail::at_most;
    using detail::uint64;
    if (!at_most(lo_, x) || at_most(hi_, x)) return at_most(hi_, x) && at_most(x, hi_) ? upper_edge_bin_ : -1;
    return divider_(static_cast<uint64>(+x) - static_cast<uint64>(+lo_), bins_);
  }

  template <class Sample>
  [[nodiscard]] __host__ __device__ int from_double_estimate(Sample x) const {
    const double value = detail::to_double(x);
    const auto estimate = in_double_(x);
    if (estimate.sure && estimate.bin < bins_) return static_cast<int>(estimate.bin);
    if (estimate.edge > bins_ || !valid()) return -1;
    if (estimate.sure) return value == detail::to_double(hi_) ? upper_edge_bin_ : -1;
    // Many samples may equal `lo`, such as the zeros of a sparse array.
    if (value == detail::to_double(lo_) && fabs(value) < 0x1p53) return 0;
    const auto edge = static_cast<int>(estimate.edge);
    return exactly_between(x, edge - 1, in_double_.usable() ? edge : static_cast<int>(bins_));
  }

  template <class Sample>
  [[nodiscard]] __host__ __device__ int exactly_between(Sample x, int first, int last) const {
    return detail::search_exactly(detail::unpacked(x), detail::unpacked(lo_), detail::unpacked(hi_),
                                  static_cast<int>(bins_), upper_edge_bin_, first, last);
  }

  Lo lo_;
  Hi hi_;
  unsigned size_;
  unsigned bins_ = 0;  // the size, if valid
  int upper_edge_bin_ = -1;
  bool wide_ = false;  // too wide for the multiplier
  detail::bin_multiplier multiplier_;
  detail::wide_divider divider_;
  detail::float_estimate in_float_;
  detail::double_estimate in_double_;
};

}  // namespace kerf
