#include <cuda_fp8.h>

#include <kerf/kerf.cuh>

using cuda::std::span;
using namespace kerf::device;

__host__ __device__ int add(int a, int b) { return a + b; }
__host__ __device__ int add_safely(int a, int b) noexcept { return a + b; }
__host__ __device__ int twice(int x) { return 2 * x; }

void misuse(span<int> ints, span<unsigned> counts, span<__nv_fp8_e4m3> eighths, span<volatile int> unsettled) {
  kerf::status status;
  status = inclusive_scan(ints, ints, kerf::op(add));                        // error: use a lambda or a function object
  status = inclusive_scan(ints, ints, kerf::transform(twice));               // error: use a lambda or a function object
  status = inclusive_scan(ints, ints, kerf::op(add_safely), kerf::reverse);  // error: use a lambda or a function object
  status = window_rows(ints, ints, 1, kerf::op(add), kerf::border::skip);    // error: use a lambda or a function object
  status = window_box(ints, ints, 1, 1, kerf::transform(twice), kerf::border::skip);  // error: use a lambda or a
  status = histogram(ints, twice, counts);                       // error: use a lambda or a function object
  status = inclusive_scan(eighths, ints);                        // error: would truncate these floats
  status = histogram(ints, counts, kerf::weights(eighths));      // error: integer counts would truncate
  status = exclusive_scan(ints, ints, kerf::init(ints.data()));  // error: not a pointer to it
  status = inclusive_scan(unsettled, ints);                      // error: a range cannot be volatile
  status = histogram(ints, span<volatile long long>());          // error: a range cannot be volatile
  status = window_rows(ints, span<volatile long>(), 1);          // error: a range cannot be volatile
  (void)kerf::edge_bins(span<volatile unsigned char>());         // error: a range cannot be volatile
}

__global__ void misuse_in_kernel(span<float> values, span<unsigned> counts) {
  __shared__ kerf::scan_storage<float> storage;
  __shared__ volatile float floats[8];
  __shared__ volatile short shorts[8];
  __shared__ volatile unsigned cells[8];
  __shared__ volatile char bytes[8];
  __shared__ volatile double doubles[8];
  const kerf::block_scan scan(storage);
  float items[2] = {};
  (void)scan.inclusive(1.F, kerf::init(values.data()));         // error: not a pointer to it
  scan.inclusive_range(floats, values);                         // error: a range cannot be volatile
  kerf::load(shorts, items);                                    // error: a range cannot be volatile
  kerf::block_histogram(counts).add_range(bytes);               // error: a range cannot be volatile
  kerf::block_histogram(counts).flush_to(cells);                // error: a range cannot be volatile
  kerf::block_window(values, 1).reduce_range(values, doubles);  // error: a range cannot be volatile
}
