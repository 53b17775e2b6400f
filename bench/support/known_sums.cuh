// Items whose sums are known without a scan, so that a check needs no reference.
#pragma once

#include "device.cuh"

namespace bench {

/// Item i is level(i + 1) - level(i), so every sum of neighbours is small and exact.
__device__ inline int level(size_t i) { return static_cast<int>(random_bits(i) % 128); }

template <class T>
__device__ T sum_between(size_t first, size_t end) {
  return static_cast<T>(level(end) - level(first));
}

/// The number of the segment that holds an item.
struct segment_of {
  cuda::std::span<const int> offsets;
  __device__ int operator()(size_t i) const {
    size_t low = 0;
    for (size_t high = offsets.size() - 1; high - low > 1;) {
      const size_t middle = (low + high) / 2;
      (static_cast<size_t>(offsets[middle]) <= i ? low : high) = middle;
    }
    return static_cast<int>(low);
  }
};

/// `keys` are the numbers of the items' segments.
struct is_segment_sum {
  const float* out;
  const int* keys;
  const int* offsets;
  __device__ bool operator()(size_t i) const {
    return out[i] == sum_between<float>(static_cast<size_t>(offsets[keys[i]]), i + 1);
  }
};

}  // namespace bench
