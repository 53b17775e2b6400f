// The time of one scan, from a kernel that scans its own result again and again.
#pragma once

#include <algorithm>
#include <cmath>
#include <cub/block/block_scan.cuh>
#include <kerf/block/block_scan.cuh>

#include "../support/bench.cuh"

namespace {

/// Composes the maps x -> f.x * x + f.y, the earlier one first.
struct affine {
  template <class Map>
  __host__ __device__ Map operator()(Map f, Map g) const {
    return {g.x * f.x, (g.x * f.y) + g.y};
  }
};

template <class T>
constexpr bool is_map = std::is_same_v<T, float2>;

/// Without `Threads`, the block size is read at run time.
template <class T, int... Threads>
struct kerf_scanner {
  using storage = kerf::scan_storage<T, Threads...>;
  kerf::block_scan<T, Threads...> scan;

  __device__ explicit kerf_scanner(storage& shared) : scan(shared, kerf::synced) {}

  template <int Items>
  __device__ void inclusive(T (&items)[Items], int /*turn*/) {
    if constexpr (is_map<T>) {
      scan.inclusive(items, kerf::op(affine{}));
    } else {
      scan.inclusive(items);
    }
  }
};

/// CUB at its best: two buffers in turn, which spares it a barrier between scans.
template <class T, int Threads, cub::BlockScanAlgorithm Algorithm, int Buffers>
struct cub_scanner {
  using scan = cub::BlockScan<T, Threads, Algorithm>;
  using storage = typename scan::TempStorage[Buffers];
  storage& buffers;

  __device__ explicit cub_scanner(storage& shared) : buffers(shared) {}

  template <int Items>
  __device__ void inclusive(T (&items)[Items], int turn) {
    if constexpr (is_map<T>) {
      scan(buffers[turn]).InclusiveScan(items, items, affine{});
    } else {
      scan(buffers[turn]).InclusiveSum(items, items);
    }
  }
};

/// Calls `visit` with a null pointer to a scanner for each of CUB's three algorithms.
template <class T, int Threads, int Buffers, class Visit>
void for_each_cub_scanner(Visit visit) {
  visit(static_cast<cub_scanner<T, Threads, cub::BLOCK_SCAN_RAKING, Buffers>*>(nullptr));
  visit(static_cast<cub_scanner<T, Threads, cub::BLOCK_SCAN_RAKING_MEMOIZE, Buffers>*>(nullptr));
  visit(static_cast<cub_scanner<T, Threads, cub::BLOCK_SCAN_WARP_SCANS, Buffers>*>(nullptr));
}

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

/// Latency is one block alone. Throughput is the time for a scan in each of 2,048 threads on every multiprocessor.
enum class measuring : unsigned char { latency, throughput };

/// One shape: its input, its serial result, and the timing of any kernel on them.
template <class T>
class repeated_scan {
 public:
  repeated_scan(measuring what, int threads, int items)
      : what_(what),
        scans_(what == measuring::latency ? 1000 : 200),
        threads_(threads),
        items_(items),
        size_(threads * items) {
    for (int step = 1; step <= batch; ++step) scale_ *= static_cast<float>(step) / static_cast<float>(size_ + step);
    const std::vector<T> in = random_items();
    in_ = bench::to_device(in);
    out_ = bench::take<T>(in.size());
    for (int i = 0; i < size_; ++i) {
      if constexpr (is_map<T>) {
        expected_.push_back({in[place(i)].x, in[place(i)].y});
      } else {
        expected_.push_back(in[place(i)]);
      }
    }
    for (int done = 0; done < scans_; ++done) scan_serially(done % batch == 0);
  }

  /// The time of one scan. `kernel` is a `scan_repeatedly` of this shape.
  double time_us(void (*kernel)(const T*, T*, int, float)) {
    // Several waves, so that a kernel is not judged by how its last wave happens to fill the device.
    const int waves = what_ == measuring::latency ? 1 : 6;
    const int full = bench::device_attribute(cudaDevAttrMultiProcessorCount) * (2048 / threads_);
    const int blocks = what_ == measuring::latency ? 1 : waves * full;
    const auto with = [&](int scans, int repeats) {
      std::vector<double> times(static_cast<size_t>(repeats));
      for (double& us : times) {
        us = bench::once_us([&] { kernel<<<blocks, threads_>>>(in_.data(), out_.data(), scans, scale_); });
      }
      return bench::median(times);
    };
    // The difference leaves out the launch, the loads and the stores. There are a thousand kernels, so few repeats.
    const double overhead = with(0, 9);
    bench::poison(out_);
    const double us = with(scans_, what_ == measuring::latency ? 7 : 3) - overhead;
    bench::check(is_right(bench::to_host(out_)), "a block scan gave a wrong result");
    return us / scans_ / waves;
  }

 private:
  using exact = std::conditional_t<is_map<T>, double2, std::conditional_t<std::is_integral_v<T>, T, double>>;

  /// Where item `i` is in memory, which is striped so that loads and stores are coalesced.
  [[nodiscard]] size_t place(int i) const { return static_cast<size_t>(((i % items_) * threads_) + (i / items_)); }

  [[nodiscard]] std::vector<T> random_items() const {
    std::vector<T> items(static_cast<size_t>(size_));
    for (size_t i = 0; i < items.size(); ++i) {
      if constexpr (is_map<T>) {
        items[i] = {bench::random_bits(i) % 8 == 0 ? -1.0F : 1.0F, bench::random_unit(i + items.size())};
      } else if constexpr (std::is_integral_v<T>) {
        items[i] = static_cast<T>(bench::random_bits(i) * 0x9e3779b97f4a7c15ULL);
      } else {
        items[i] = bench::random_unit(i);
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

  measuring what_;
  int scans_;
  int threads_;
  int items_;
  int size_;
  cuda::std::span<T> in_;
  cuda::std::span<T> out_;
  float scale_ = 0.5F;
  std::vector<exact> expected_;
};

}  // namespace
