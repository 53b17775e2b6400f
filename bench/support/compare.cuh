// Checking an output on the device, and the copy and the read that a pass over memory is measured against.
#pragma once

#include "timing.cuh"

namespace bench {

template <class Right>
__global__ void count_wrong(size_t size, Right right, unsigned* wrong) {
  const size_t step = size_t{gridDim.x} * blockDim.x;
  for (size_t i = (size_t{blockIdx.x} * blockDim.x) + threadIdx.x; i < size; i += step) {
    if (!right(i)) *wrong = 1;
  }
}

/// Ends the program unless `right(i)` holds on the device for each i below `size`.
template <class Right>
void check_each(size_t size, Right right, const std::string& name) {
  const buffer<unsigned> wrong(std::vector<unsigned>{0});
  check(kerf::launch(count_wrong<Right>, 2048, 256, kerf::layout(), nullptr, size, right, wrong.data()));
  check(wrong.to_host()[0] == 0, name + " gave a wrong result");
}

template <class T>
struct equal_items {
  const T* actual;
  const T* expected;
  __device__ bool operator()(size_t i) const { return actual[i] == expected[i]; }
};

template <class T>
void check_equal(const T* actual, const T* expected, size_t size, const std::string& name) {
  check_each(size, equal_items<T>{actual, expected}, name);
}

/// The time of cudaMemcpyAsync between two aligned buffers.
inline double copy_us(void* to, const void* from, size_t bytes) {
  return median_us([&] { check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToDevice)); });
}

/// The ceiling of a pass that only reads. It takes blocks of 1024 threads.
static __global__ void read_only(const uint4* vectors, size_t count, unsigned* never) {
  unsigned bits = 0;
#pragma unroll 4
  for (size_t i = (size_t{blockIdx.x} * 1024) + threadIdx.x; i < count; i += size_t{gridDim.x} * 1024) {
    const uint4 vector = vectors[i];
    bits ^= vector.x ^ vector.y ^ vector.z ^ vector.w;
  }
  if (bits == 0x5eed5eed) *never = bits;
}

static inline double read_us(const void* from, size_t bytes) {
  const buffer<unsigned> never(1);
  const auto blocks = static_cast<unsigned>(2 * device_attribute(cudaDevAttrMultiProcessorCount));
  return median_us(
      [&] { read_only<<<blocks, 1024>>>(static_cast<const uint4*>(from), bytes / sizeof(uint4), never.data()); });
}

}  // namespace bench
