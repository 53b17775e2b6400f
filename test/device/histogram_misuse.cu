#include <kerf/device/histogram.cuh>
#include <vector>

using cuda::std::span;
using kerf::device::histogram;

struct by_reference {
  __device__ int operator()(unsigned char& x) const { return x; }
};

void misuse(span<unsigned char> bytes, span<unsigned> counts) {
  static_cast<void>(histogram(bytes, by_reference{}, counts));  // error: by value or by const reference
}

void misuse(span<int> ids, span<float> reals, span<short> narrow, span<unsigned> counts, span<double> sums) {
  static_cast<void>(histogram(ids, narrow));                        // error: counts must be writable 32- or 64-bit
  static_cast<void>(histogram(ids, counts, kerf::weights(reals)));  // error: integer counts would truncate
  static_cast<void>(histogram(ids, counts, kerf::reverse));         // error: an option that it does not take
  static_cast<void>(histogram(reals, counts));                      // error: give a binner such as kerf::even_bins
  static_cast<void>(kerf::device::histogram_rows(ids, counts));     // error: as rank-2 mdspans
  static_cast<void>(kerf::weights(std::vector<float>(3)));          // error: cannot take a temporary owner
  const auto encoded = kerf::weights(reals, kerf::fixed_point(1));
  static_cast<void>(histogram(ids, sums, encoded));  // error: fixed-point weights need long long counts
}
