// A user's functions with everyday names keep their calls, also when an argument is one of kerf's objects.
#include <kerf/block/block_histogram.cuh>
#include <kerf/block/block_scan.cuh>
#include <kerf/device/launch.cuh>
#include <kerf/tile/for_each.cuh>

#include "support/support.cuh"

namespace {
namespace user {

using cuda::std::span;
using histogram = kerf::block_histogram<int>;

// kerf has a function of each of these names, which would be as good a match or a better one.
template <class Histogram>
__device__ void fill(Histogram& bins) {
  bins.add(0);
}

__device__ void load(const histogram& bins, span<const int> samples) { bins.add_range(samples); }

template <class Function>
__device__ void for_each(const histogram& bins, const Function& bin_of) {
  bins.add(bin_of(kerf::thread_rank()));
}

template <class Histogram, class Range>
__device__ void apply(const Histogram& bins, Range first, Range second) {
  bins.add_range(first);
  bins.add_range(second);
}

template <class Histogram, class Range>
__device__ void store(const Histogram& bins, Range counts) {
  bins.flush_to(counts);
}

__global__ void count_with_own_functions(span<int> samples, span<int> counts) {
  __shared__ int cells[4];
  histogram bins(cells);
  fill(bins);
  load(bins, samples);
  for_each(bins, [](int rank) { return rank % 2; });
  apply(bins, samples, samples);
  store(bins, counts);
}

}  // namespace user
}  // namespace

TEST_CASE("argument-dependent lookup does not find kerf's load, store, fill, for_each or insides") {
  test::device_vector<int> samples(std::vector<int>{2, 3, 3});
  test::device_vector<int> counts(std::vector<int>(4, 0));
  test::run(kerf::launch(user::count_with_own_functions, 1, 32, kerf::layout(), nullptr, samples, counts));
  CHECK(test::first_difference(counts.to_host(), std::vector<int>{48, 16, 3, 6}) == "");
}
