// One file of a user's program. BUILD names the enumerator of test::build whose flags it is compiled with.
#include "unit.h"

#ifndef BUILD
#define BUILD usual
#endif

namespace test {
namespace {

__host__ __device__ auto plan(std::size_t size) { return kerf::array<int>(size); }

__global__ void reverse_values(span<int> values) {
  const auto copy = plan(values.size()).carve();
  for (std::size_t i = threadIdx.x; i < values.size(); i += blockDim.x) copy[i] = values[i];
  __syncthreads();
  for (std::size_t i = threadIdx.x; i < values.size(); i += blockDim.x) values[i] = copy[values.size() - 1 - i];
}

__global__ void ignore_values(span<int> /*values*/) {}

__global__ void sleep_then_write_ones(span<float> values) {
  for (int nap = 0; nap < 200; ++nap) __nanosleep(1'000'000);
  values[threadIdx.x] = 1;
}

}  // namespace

template <build Build>
kerf::status unit<Build>::scan(span<const float> in, span<float> out) {
  return kerf::device::inclusive_scan(in, out);
}

template <build Build>
kerf::status unit<Build>::count(span<const int> samples, span<unsigned> counts, cudaStream_t stream) {
  return kerf::device::histogram(samples, counts, kerf::stream(stream));
}

template <build Build>
kerf::status unit<Build>::reverse(span<int> values, cudaStream_t stream) {
  return kerf::launch(reverse_values, 1, 256, plan(values.size()), stream, values);
}

template <build Build>
kerf::status unit<Build>::ignore(span<int> values) {
  std::size_t bytes = 0;
  if (const kerf::status asked = kerf::shared_limit(ignore_values, bytes); !asked.ok()) return asked;
  return kerf::launch(ignore_values, 1, 1, plan(bytes / sizeof(int)), nullptr, values);
}

template <build Build>
kerf::status unit<Build>::write_ones_slowly(span<float> values, cudaStream_t stream) {
  return kerf::launch(sleep_then_write_ones, 1, static_cast<unsigned>(values.size()), kerf::layout(), stream, values);
}

#ifdef KERF_CHECKS

template <build Build>
kerf::status unit<Build>::sum_boxes(kerf::image_view<const int> in, kerf::image_view<int> out, int radius) {
  return kerf::device::window_box(in, out, radius, radius);
}

#else

template <build Build>
kerf::status unit<Build>::scan_on(span<const float> in, span<float> out, cudaStream_t stream) {
  return kerf::device::inclusive_scan(in, out, kerf::stream(stream));
}

template <build Build>
kerf::status unit<Build>::scan_with(span<const float> in, span<float> out, span<char> workspace, cudaStream_t stream) {
  return kerf::device::inclusive_scan(in, out, kerf::workspace(workspace), kerf::stream(stream));
}

template <build Build>
kerf::status unit<Build>::workspace_size(span<const float> in, span<float> out, std::size_t& bytes) {
  return kerf::device::inclusive_scan(in, out, kerf::workspace_size_to(bytes));
}

#endif

template <build Build>
int unit<Build>::bin_of_last(kerf::image_view<const int> pixels, const kerf::even_bins<int>& bins) {
  return bins(pixels(pixels.extent(0) - 1, pixels.extent(1) - 1));
}

template <build Build>
std::size_t unit<Build>::bytes_of(const two_arrays& arrays) {
  return arrays.bytes();
}

template <build Build>
void unit<Build>::copy_status(const kerf::status& from, kerf::status& to) {
  to = from;
}

template struct unit<build::BUILD>;

}  // namespace test
