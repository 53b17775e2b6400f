// An owner of device memory that, unlike Thrust's, is cheap to compile and works on the emulator.
#pragma once

#include <cuda_runtime.h>

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <cuda/std/span>
#include <initializer_list>
#include <utility>
#include <vector>

#include "support/checks.cuh"

namespace test {

/// Fills memory that nothing has written yet, so that a missing write cannot pass as a zero.
constexpr unsigned char poison_byte = 0xa5;

template <class T>
T from_bits(std::uint64_t bits) {
  T x;
  std::memcpy(static_cast<void*>(&x), &bits, sizeof x);
  return x;
}

/// What a device_vector holds where nothing has been written.
template <class T>
T poisoned() {
  return from_bits<T>(0x0101010101010101ULL * poison_byte);
}

template <class T>
class device_vector {
 public:
  explicit device_vector(std::size_t size) : size_(size) {
    if (size == 0) return;
    detail::require_success(cudaMalloc(&data_, bytes()), "cudaMalloc");
    detail::require_success(cudaMemset(data_, poison_byte, bytes()), "cudaMemset");
    settle();
  }
  explicit device_vector(const std::vector<T>& values) : device_vector(values.size()) { upload(values.data()); }
  device_vector(std::initializer_list<T> values) : device_vector(values.size()) { upload(values.begin()); }

  device_vector(device_vector&& other) noexcept
      : data_(std::exchange(other.data_, nullptr)), size_(std::exchange(other.size_, 0)) {}
  device_vector& operator=(device_vector&& other) noexcept {
    std::swap(data_, other.data_);
    std::swap(size_, other.size_);
    return *this;
  }
  // After a trap this fails, and there is nothing left to free.
  ~device_vector() { static_cast<void>(cudaFree(data_)); }

  [[nodiscard]] T* data() { return data_; }
  [[nodiscard]] const T* data() const { return data_; }
  [[nodiscard]] std::size_t size() const { return size_; }
  [[nodiscard]] cuda::std::span<T> span() { return {data_, size_}; }
  [[nodiscard]] cuda::std::span<const T> span() const { return {data_, size_}; }

  /// The contents, once all work on the device has ended cleanly.
  [[nodiscard]] std::vector<T> to_host() const {
    settle();
    if (size_ == 0) return {};
    // T may have no default constructor, so the vector is filled with copies of its first item.
    alignas(T) unsigned char first[sizeof(T)];
    detail::require_success(cudaMemcpy(first, data_, sizeof(T), cudaMemcpyDeviceToHost), "cudaMemcpy");
    std::vector<T> values(size_, *reinterpret_cast<const T*>(first));
    detail::require_success(cudaMemcpy(values.data(), data_, bytes(), cudaMemcpyDeviceToHost), "cudaMemcpy");
    return values;
  }

 private:
  [[nodiscard]] std::size_t bytes() const { return size_ * sizeof(T); }

  // Fills and copies can return early, and a non-blocking stream would not wait for them.
  static void settle() { detail::require_success(cudaDeviceSynchronize(), "cudaDeviceSynchronize"); }

  void upload(const T* values) {
    if (size_ == 0) return;
    detail::require_success(cudaMemcpy(data_, values, bytes(), cudaMemcpyHostToDevice), "cudaMemcpy");
    settle();
  }

  T* data_ = nullptr;
  std::size_t size_;
};

}  // namespace test
