// device::histogram over edges, as C functions for histogram.py. All pointers are to device memory.
#include <kerf/device/histogram.cuh>

namespace {

template <class Sample>
bool count(const Sample* samples, size_t size, const double* edges, size_t bins, long long* counts) {
  using cuda::std::span;
  const auto binner = kerf::edge_bins(span<const double>(edges, bins + 1)).closed();
  const kerf::status status =
      kerf::device::histogram(span<const Sample>(samples, size), binner, span<long long>(counts, bins));
  if (!status.ok()) std::fprintf(stderr, "%s\n", status.message());
  return status.ok() && cudaDeviceSynchronize() == cudaSuccess;
}

}  // namespace

extern "C" {

bool count_uint8(const unsigned char* samples, size_t size, const double* edges, size_t bins, long long* counts) {
  return count(samples, size, edges, bins, counts);
}

bool count_float32(const float* samples, size_t size, const double* edges, size_t bins, long long* counts) {
  return count(samples, size, edges, bins, counts);
}

bool count_float64(const double* samples, size_t size, const double* edges, size_t bins, long long* counts) {
  return count(samples, size, edges, bins, counts);
}
}
