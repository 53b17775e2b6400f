// Kernels with no launch bounds that need 64 registers or fewer, so that they can be launched with 1024 threads.
#include <kerf/block/block_scan.cuh>

using cuda::std::span;

// The caller keeps `Kept` values in registers during the scan.
template <class T, int Kept>
__global__ void scan_beside_values(span<const T> in, span<T> out, float* values) {
  __shared__ kerf::scan_storage<T> storage;
  const kerf::block_scan scan(storage);
  float kept[Kept];
  for (int i = 0; i < Kept; ++i) kept[i] = values[threadIdx.x + (i * 1024)];
  const auto total = static_cast<float>(scan.inclusive_range(in, out));
  for (int i = 0; i < Kept; ++i) values[threadIdx.x + (i * 1024)] = kept[i] / total;
}

template __global__ void scan_beside_values<float, 24>(span<const float>, span<float>, float*);
template __global__ void scan_beside_values<short, 16>(span<const short>, span<short>, float*);
template __global__ void scan_beside_values<double, 16>(span<const double>, span<double>, float*);

__global__ void scan_in_reverse(span<const double> in, span<double> out, double* total, int length) {
  __shared__ kerf::scan_storage<double> storage;
  *total = kerf::block_scan(storage).exclusive_range(in, out, kerf::reverse, kerf::init(*total), kerf::length(length));
}

__global__ void find_in_reverse(span<const float> in, float limit, size_t* index) {
  __shared__ kerf::scan_storage<float> storage;
  *index = kerf::block_scan(storage).find(in, limit, kerf::reverse).index;
}

__global__ void sample(span<const float> weights, const float* uniform, size_t* drawn) {
  __shared__ kerf::scan_storage<float> storage;
  const kerf::block_scan scan(storage);
  size_t index = scan.find(weights, *uniform * scan.find(weights, INFINITY).before).index;
  if (index == weights.size()) index = scan.find(weights, 0, kerf::reverse).index;
  *drawn = index;
}

__global__ void scan_and_find(span<const double> in, span<double> out, double* middle) {
  __shared__ kerf::scan_storage<double> storage;
  const kerf::block_scan scan(storage);
  *middle = static_cast<double>(scan.find(in, scan.inclusive_range(in, out) / 2).index);
}
