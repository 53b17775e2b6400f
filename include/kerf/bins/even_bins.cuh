// Bins of equal width, exact for every type of sample.
#pragma once

#include <kerf/bins/even_binner.cuh>
#include <kerf/core/checks.cuh>

namespace kerf {

/// Maps x in [lo, hi) to floor((x - lo) * n / (hi - lo)), as exact arithmetic gives it, and any other x to -1.
/// The bounds and the samples are integers or floats of up to 64 bits, in any mix. It works on the host too.
template <class Lo, class Hi = Lo>
class even_bins {
  static_assert(detail::is_binnable<Lo> && detail::is_binnable<Hi>,
                "kerf: the bounds of even_bins must be integers or floats of up to 64 bits");

 public:
  template <class Integer>
  __host__ __device__ even_bins(Lo lo, Hi hi, Integer n) : state_(lo, hi, detail::saturated_count(n)) {}

  /// The same bins, of which the last also takes `hi`, as in NumPy.
  [[nodiscard]] __host__ __device__ even_bins closed() const {
    even_bins result = *this;
    result.state_.upper_edge_bin = static_cast<int>(state_.bins) - 1;
    return result;
  }

  [[nodiscard]] __host__ __device__ detail::size_t size() const { return state_.size; }

  /// Whether the bounds are finite, lo < hi, and there are 1 to 2^31 - 1 bins. If not, every sample maps to -1.
  [[nodiscard]] __host__ __device__ bool valid() const { return state_.valid(); }

  template <class Sample>
  [[nodiscard]] __host__ __device__ int operator()(Sample x) const {
    return state_(x);
  }

 private:
  friend detail::binner_access;

  detail::even_binner<Lo, Hi> state_;
};

namespace detail {

template <class Lo, class Hi>
__host__ __device__ void require_valid(const even_bins<Lo, Hi>& binner, size_t /*rank*/, size_t /*threads*/) {
  detail::require(binner.valid(), "kerf: even_bins needs finite bounds with lo < hi, and 1 to 2147483647 bins\n");
}

}  // namespace detail
}  // namespace kerf
