#include <kerf/device/scan.cuh>
#include <kerf/device/window.cuh>

using cuda::std::span;
using kerf::device::inclusive_scan;
using kerf::device::inclusive_scan_rows;

struct product {
  __device__ int operator()(int a, int b) const { return a * b; }
};

struct one {
  __device__ int operator()(size_t /*i*/) const { return 1; }
};

struct ignore {
  __device__ void operator()(size_t /*i*/, int /*result*/) const {}
};

struct no_return {
  __device__ void operator()(size_t /*i*/) const {}
};

__host__ __device__ int named(size_t /*i*/) { return 1; }

void on_host(span<int> x, span<const int> cuts, span<float> reals, kerf::image_view<int> rows, int* p, span<bool> flags,
             span<float2> points) {
  const auto by_offsets = kerf::segments(cuts);
  const auto by_keys = kerf::segments_by(cuts);
  const auto times = kerf::op(product{});
  (void)inclusive_scan(x, x, by_offsets, by_keys);                   // error: segments_by, not both
  (void)inclusive_scan(x, x, kerf::init(1), kerf::init_from(p));     // error: init_from, not both
  (void)inclusive_scan(x, x, by_keys, kerf::total_to(p));            // error: takes no total_to
  (void)inclusive_scan(x, x, by_offsets, times, kerf::total_to(p));  // error: its total needs kerf::init
  (void)inclusive_scan_rows(rows, rows, by_offsets);                 // error: segments cut a range
  (void)inclusive_scan_rows(kerf::generate(4, one{}), rows);         // error: takes two rank-2 mdspans
  (void)kerf::device::window_rows(kerf::generate(4, one{}), x, 1);   // error: windows take memory
  (void)inclusive_scan(flags, flags);                                // error: a sum in bool stops at 1
  (void)inclusive_scan(x, kerf::sink(one{}));                        // error: a sink calls g(i, result)
  (void)inclusive_scan(kerf::generate(4, product{}), x);             // error: generate calls f(i)
  (void)inclusive_scan(kerf::generate(4, no_return{}), x);           // error: must return the item
  (void)inclusive_scan(x, kerf::generate(4, one{}));                 // error: generate makes an input
  (void)inclusive_scan(x, x, kerf::segments_by(points));             // error: need an operator==
  (void)kerf::segments(reals);                                       // error: must be integers
  (void)kerf::generate(4, &named);                                   // error: a lambda or a function object
  (void)kerf::transposed(x);                                         // error: transposed takes a rank-2 mdspan
}
