#include <array>
#include <kerf/bins/edge_bins.cuh>
#include <kerf/block/block_histogram.cuh>
#include <kerf/block/block_histogram_set.cuh>

using cuda::std::span;

__global__ void misuse(span<short> narrow, span<unsigned> cells, span<float> reals, span<long long> wide,
                       span<const int> fixed, span<int> whole, int* pointer) {
  kerf::block_histogram too_narrow(narrow);  // error: cells must be writable 32- or 64-bit
  kerf::block_histogram histogram(cells);
  histogram.add(0.5);                         // error: a bin must be an integer
  histogram.add(1, 0.5F);                     // error: integer cells would truncate these weights
  histogram.add_range(reals);                 // error: give a binner such as kerf::even_bins
  histogram.add_range(whole, kerf::reverse);  // error: an option that it does not take
  histogram.add_range(pointer);               // error: expected a range
  __shared__ std::array<unsigned, 4> of_host;
  __shared__ std::array<int, 4> ids_of_host;
  histogram.flush_to(of_host);                                    // error: ("data") from a __device__ function
  histogram.add_range(ids_of_host);                               // error: ("data") from a __device__ function
  histogram.flush_to(fixed);                                      // error: writes to a range that is const
  kerf::block_histogram copy = histogram;                         // error: deleted function
  histogram.add_range(whole, 10);                                 // error: not their number
  kerf::block_histogram binned(cells, kerf::even_bins(0, 8, 4));  // error: a binner goes to add_range
  kerf::block_histogram unsized(cells.data(), 8);                 // error: expected a range
  kerf::block_histogram weighted(reals);
  static_cast<void>(weighted.claim(0));  // error: claim needs integer counters
  weighted.flush_to(whole);              // error: integer counters would truncate floating cells
  kerf::block_histogram large(wide);
  large.flush_to(cells);                                       // error: at least as wide as the cells
  const kerf::edge_bins dangling(cuda::std::array<int, 2>{});  // error: cannot take a temporary owner
}

__global__ void misuse_sets(span<int> narrow) {
  kerf::block_histogram_set pairs(kerf::histogram_set<long long, 2>(4, 4).carve());
  pairs.add(0, 0, 1);                                      // error: one value for each of its sums
  pairs.add(0, 0, 1, 0.5F);                                // error: integer cells would truncate these weights
  pairs.flush_to(narrow);                                  // error: at least as wide as the cells
  static_cast<void>(kerf::histogram_set<float, 5>(4, 4));  // error: holds 1 to 4 values
  static_cast<void>(kerf::histogram_set<short>(4, 4));     // error: cells must be writable 32- or 64-bit
}
