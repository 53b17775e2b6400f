// Device memory and test data for the benchmarks. Any error ends the program.
#pragma once

#include <cstdio>
#include <cstdlib>
#include <kerf/kerf.cuh>
#include <string>
#include <vector>

namespace bench {

inline void check(bool right, const std::string& otherwise) {
  if (right) return;
  std::fprintf(stderr, "%s\n", otherwise.c_str());
  std::exit(EXIT_FAILURE);
}

inline void check(cudaError_t code) {
  if (code != cudaSuccess) check(false, cudaGetErrorString(code));
}

inline void check(const kerf::status& status) {
  if (!status.ok()) check(false, status.message());
}

inline int device_attribute(cudaDeviceAttr attribute) {
  int value = 0;
  check(cudaDeviceGetAttribute(&value, attribute, 0));
  return value;
}

template <class T>
class buffer {
 public:
  explicit buffer(size_t size) : size_(size) { check(cudaMalloc(&data_, size * sizeof(T))); }
  explicit buffer(const std::vector<T>& values) : buffer(values.size()) {
    check(cudaMemcpy(data_, values.data(), size_ * sizeof(T), cudaMemcpyDefault));
  }
  buffer(const buffer&) = delete;
  buffer& operator=(const buffer&) = delete;
  ~buffer() { cudaFree(data_); }

  [[nodiscard]] T* data() const { return data_; }
  [[nodiscard]] size_t size() const { return size_; }
  [[nodiscard]] cuda::std::span<T> span() const { return {data_, size_}; }

  /// Overwrites the values, so that an output which was never written cannot pass a check.
  void poison() const { check(cudaMemset(data_, 0xa5, size_ * sizeof(T))); }

  [[nodiscard]] std::vector<T> to_host() const {
    std::vector<T> values(size_);
    check(cudaMemcpy(values.data(), data_, size_ * sizeof(T), cudaMemcpyDefault));
    return values;
  }

 private:
  T* data_ = nullptr;
  size_t size_;
};

/// 32 random bits for each index, by the SplitMix64 finaliser.
__host__ __device__ inline unsigned random_bits(unsigned long long index) {
  index += 0x9e3779b97f4a7c15ULL;
  index = (index ^ (index >> 30)) * 0xbf58476d1ce4e5b9ULL;
  index = (index ^ (index >> 27)) * 0x94d049bb133111ebULL;
  return static_cast<unsigned>((index ^ (index >> 31)) >> 32);
}

/// A random number in [0, 1) for each index.
__host__ __device__ inline float random_unit(unsigned long long index) {
  return static_cast<float>(random_bits(index) >> 8) * 0x1p-24F;
}

template <class T, class Make>
__global__ void fill_kernel(cuda::std::span<T> values, Make make) {
  const size_t step = size_t{gridDim.x} * blockDim.x;
  for (size_t i = (size_t{blockIdx.x} * blockDim.x) + threadIdx.x; i < values.size(); i += step) values[i] = make(i);
}

/// Sets `values[i]` to `make(i)`, on the device.
template <class T, class Make>
void fill(cuda::std::span<T> values, Make make) {
  check(kerf::launch(fill_kernel<T, Make>, 2048, 256, kerf::layout(), nullptr, values, make));
}

}  // namespace bench
