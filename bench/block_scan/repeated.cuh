// The time of one scan, from a kernel that scans its own result again and again.
#pragma once

#include <cmath>
#include <cstring>

#include "../support/timing.cuh"
#include "scanners.cuh"

namespace bench {

// Repeated sums grow fast, so floats are scaled back before each batch of scans. A float holds the growth of 8.
constexpr int batch = 8;

template <class T, class Scale>
__host__ __device__ T scaled_back(T x, Scale scale) {
  if constexpr (std::is_integral_v<T>) {
    return x;
  } else if constexpr (std::is_floating_point_v<T>) {
    return (x * scale) + 1;
  } else {
    return {x.x, (x.y * scale) + 1};
  }
}

/// Keeps the compiler from simplifying one scan together with the next. It costs no instruction.
template <class T>
__device__ void make_opaque(T& x) {
  // NOLINTBEGIN(bugprone-branch-clone): the constraints differ
  if constexpr (is_map<T>) {
    asm volatile("" : "+f"(x.x), "+f"(x.y));
  } else if constexpr (std::is_floating_point_v<T>) {
    asm volatile("" : "+f"(x));
  } else if constexpr (sizeof(T) == 8) {
    asm volatile("" : "+l"(x));
  } else {
    asm volatile("" : "+r"(x));
  }
  // NOLINTEND(bugprone-branch-clone)
}

/// Every block scans the same items, and writes the same result.
template <class Scanner, class T, int Threads, int Items>
__global__ __launch_bounds__(Threads) void scan_repeatedly(const T* in, T* out, int scans, float scale) {
  __shared__ typename Scanner::storage storage;
  Scanner scanner(storage);
  T items[Items];
  for (int i = 0; i < Items; ++i) items[i] = in[(i * Threads) + threadIdx.x];
#pragma unroll 1
  for (int done = 0; done < scans; done += batch) {
    for (T& item : items) item = scaled_back(item, scale);
#pragma unroll 1
    for (int pair = 0; pair < batch / 2; ++pair) {
#pragma unroll
      for (int turn = 0; turn < 2; ++turn) {
        scanner.inclusive(items, turn);
        for (T& item : items) make_opaque(item);
      }
    }
  }
  for (int i = 0; i < Items; ++i) out[(i * Threads) + threadIdx.x] = items[i];
}

struct scan_cost {
  double latency_ns = INFINITY;     // one block alone
  double throughput_ns = INFINITY;  // for a scan in each of 2048 threads on every multiprocessor
  double registers = 0;
  double shared_bytes = 0;
  double spilled_bytes = 0;
};

/// One cell of the table: its input, its serial result, and the timing of any kernel on them.
template <class T>
class repeated_scan {
 public:
  repeated_scan(int threads, int items)
      : threads_(threads), items_(items), size_(threads * items), in_(random_items()), out_(in_.size()) {
    for (int step = 1; step <= batch; ++step) scale_ *= static_cast<float>(step) / static_cast<float>(size_ + step);
    const std::vector<T> in = in_.to_host();
    for (int i = 0; i < size_; ++i) {
      if constexpr (is_map<T>) {
        expected_.push_back({in[place(i)].x, in[place(i)].y});
      } else {
        expected_.push_back(in[place(i)]);
      }
    }
    for (int done = 0; done < scans; ++done) scan_serially(done % batch == 0);
  }

  /// `kernel` is a `scan_repeatedly` of this cell's shape.
  scan_cost measure(void (*kernel)(const T*, T*, int, float)) {
    const auto time_ns = [&](int blocks, int repeats) {
      const auto with = [&](int count) {
        return median_us([&] { kernel<<<blocks, threads_>>>(in_.data(), out_.data(), count, scale_); }, repeats);
      };
      // The difference leaves out the launch, the loads and the stores.
      const double overhead = with(0);
      out_.poison();
      const double ns = 1e3 * (with(scans) - overhead) / scans;
      check(is_right(out_.to_host()), "a block scan gave a wrong result");
      return ns;
    };
    // Several waves, so that a kernel is not judged by how its last wave happens to fill the device.
    constexpr int waves = 6;
    const int full = device_attribute(cudaDevAttrMultiProcessorCount) * (2048 / threads_);
    cudaFuncAttributes attributes{};
    check(cudaFuncGetAttributes(&attributes, kernel));
    return {time_ns(1, 15), time_ns(waves * full, 3) / waves, static_cast<double>(attributes.numRegs),
            static_cast<double>(attributes.sharedSizeBytes), static_cast<double>(attributes.localSizeBytes)};
  }

 private:
  using exact = std::conditional_t<is_map<T>, double2, std::conditional_t<std::is_integral_v<T>, T, double>>;
  static constexpr int scans = 1000;

  /// Where item `i` is in memory, which is striped so that loads and stores are coalesced.
  [[nodiscard]] size_t place(int i) const { return static_cast<size_t>(((i % items_) * threads_) + (i / items_)); }

  [[nodiscard]] std::vector<T> random_items() const {
    std::vector<T> items(static_cast<size_t>(size_));
    for (size_t i = 0; i < items.size(); ++i) {
      if constexpr (is_map<T>) {
        items[i] = {random_bits(i) % 8 == 0 ? -1.0F : 1.0F, random_unit(i + items.size())};
      } else if constexpr (std::is_integral_v<T>) {
        items[i] = static_cast<T>(random_bits(i) * 0x9e3779b97f4a7c15ULL);
      } else {
        items[i] = random_unit(i);
      }
    }
    return items;
  }

  void scan_serially(bool starts_batch) {
    if (starts_batch) {
      for (exact& item : expected_) item = scaled_back(item, double{scale_});
    }
    for (size_t i = 1; i < expected_.size(); ++i) {
      if constexpr (is_map<T>) {
        expected_[i] = affine{}(expected_[i - 1], expected_[i]);
      } else {
        expected_[i] += expected_[i - 1];
      }
    }
  }

  [[nodiscard]] bool is_right(const std::vector<T>& out) const {
    [[maybe_unused]] double largest = 0;
    for (int i = 0; i < size_; ++i) {
      const T& got = out[place(i)];
      const exact& wanted = expected_[static_cast<size_t>(i)];
      if constexpr (is_map<T>) {
        largest = std::max(largest, std::fabs(wanted.y));
        if (got.x != wanted.x || !(std::fabs(got.y - wanted.y) <= 1e-3 * largest)) return false;
      } else if constexpr (std::is_integral_v<T>) {
        if (got != wanted) return false;
      } else if (!(std::fabs(got - wanted) <= 1e-4 * wanted)) {
        return false;
      }
    }
    return true;
  }

  int threads_;
  int items_;
  int size_;
  buffer<T> in_;
  buffer<T> out_;
  float scale_ = 0.5F;
  std::vector<exact> expected_;
};

}  // namespace bench
