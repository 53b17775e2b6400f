// block_scan beside the best of cub::BlockScan's three algorithms, for each type, block size and number of items. Then
// two common settings: a kernel that loads, scans once and stores; and a scan of an array in shared memory.
// Built in 9 parts.
#include <kerf/device/launch.cuh>
#include <numeric>

#include "is_scanned.cuh"
#include "repeated_scan.cuh"

namespace {

std::string shape_name(const std::string& type, int threads, int items) {
  return type + ' ' + std::to_string(threads) + " x " + std::to_string(items);
}

template <class T, int Threads, int Items>
void measure_shape(measuring what) {
  repeated_scan<T> shape(what, Threads, Items);
  const auto time = [&](auto* scanner) {
    return shape.time_us(scan_repeatedly<std::remove_pointer_t<decltype(scanner)>, T, Threads, Items>);
  };
  bench::ours(time(static_cast<kerf_scanner<T, Threads>*>(nullptr)));
  for_each_cub_scanner<T, Threads, 2>([&](auto* scanner) { bench::peer("CUB", time(scanner)); });
  if constexpr (cuda::std::has_single_bit(unsigned{Threads * Items})) {
    bench::note("Any block size", time(static_cast<kerf_scanner<T>*>(nullptr)));
  }
}

template <int Piece, class T, int Threads, int... Items>
void add_shapes([[maybe_unused]] measuring what, [[maybe_unused]] const std::string& type) {
  if constexpr (BENCH_HAS_PIECE(Piece)) {
    for (const auto& shape : {std::pair{Items, &measure_shape<T, Threads, Items>}...}) {
      bench::row(shape_name(type, Threads, shape.first), [&] { shape.second(what); });
    }
  }
}

template <int Piece, class T, int... Threads>
void add_grid(measuring what, const std::string& type) {
  (add_shapes<Piece, T, Threads, 1, 3, 4, 7, 11, 16>(what, type), ...);
}

/// A type has the pieces `Piece` and `Piece + 1`.
template <int Piece, class T>
void add_type(measuring what, const std::string& type) {
  add_grid<Piece, T, 64, 96, 128, 192, 256>(what, type);
  add_grid<Piece + 1, T, 384, 512, 640, 1024>(what, type);
  // Shapes off the grid on which the methods were tuned.
  add_shapes<Piece, T, 160, 3, 5, 7, 11>(what, type);
  add_shapes<Piece + 1, T, 384, 5>(what, type);
  add_shapes<Piece + 1, T, 768, 3, 5, 7, 11>(what, type);
}

void add_types(measuring what) {
  add_type<0, unsigned>(what, "u32");
  add_type<2, float>(what, "f32");
  add_type<4, unsigned long long>(what, "u64");
  add_type<6, float2>(what, "affine");
}

const bench::table throughputs("block scan throughput", [] { add_types(measuring::throughput); });
const bench::table latencies("block scan latency", [] { add_types(measuring::latency); });

#if BENCH_HAS_PIECE(8)

template <class T, int Items>
struct alignas(Items % 4 == 0 ? 16 : alignof(T)) pack {
  T at[Items];
};

template <class Scanner, class T, int Threads, int Items>
__global__ __launch_bounds__(Threads) void scan_once(const T* in, T* out) {
  __shared__ typename Scanner::storage storage;
  Scanner scanner(storage);
  const size_t own = (size_t{blockIdx.x} * Threads) + threadIdx.x;
  auto items = reinterpret_cast<const pack<T, Items>*>(in)[own];
  scanner.inclusive(items.at, 0);
  reinterpret_cast<pack<T, Items>*>(out)[own] = items;
}

template <class T, int Threads, int Items>
void add_one_scan(const std::string& type) {
  bench::row(shape_name(type, Threads, Items), [] {
    constexpr unsigned size = 1U << 26;
    constexpr unsigned tile = Threads * Items;
    const auto in = bench::take<T>(size);
    const auto out = bench::take<T>(size);
    bench::fill(in, bench::random_below{256});  // a float holds every sum of these exactly
    const auto time = [&](auto* scanner) {
      const auto kernel = scan_once<std::remove_pointer_t<decltype(scanner)>, T, Threads, Items>;
      bench::poison(out);
      const double us = bench::time_us([&] { kernel<<<size / tile, Threads>>>(in.data(), out.data()); });
      bench::check_each(size, is_scanned<T>{in.data(), out.data(), tile});
      return us;
    };
    bench::ours(time(static_cast<kerf_scanner<T, Threads>*>(nullptr)));
    for_each_cub_scanner<T, Threads, 1>([&](auto* scanner) { bench::peer("CUB", time(scanner)); });
    bench::limit(in.size_bytes(), out.size_bytes());
  });
}

const bench::table single_scans("one block scan", [] {
  add_one_scan<float, 256, 1>("f32");
  add_one_scan<float, 256, 4>("f32");
  add_one_scan<unsigned, 256, 16>("u32");
  add_one_scan<unsigned, 1024, 4>("u32");
  add_one_scan<unsigned long long, 256, 4>("u64");
});

constexpr int array_size = 2048;
constexpr int array_scans = 500;

/// The up-sweep and down-sweep tree, for 1024 threads, with the usual padding against bank conflicts.
__global__ __launch_bounds__(array_size / 2) void scan_by_tree(const unsigned* in, unsigned* out) {
  __shared__ unsigned items[array_size + (array_size / 32)];
  const auto item = [](unsigned i) -> unsigned& { return items[i + (i / 32)]; };
  for (unsigned i = threadIdx.x; i < array_size; i += blockDim.x) item(i) = in[i];
  for (int scans = 0; scans < array_scans; ++scans) {
    for (unsigned step = 1; step < array_size; step *= 2) {
      __syncthreads();
      const unsigned right = (2 * step * (threadIdx.x + 1)) - 1;
      if (right < array_size) item(right) += item(right - step);
    }
    if (threadIdx.x == 0) item(array_size - 1) = 0;
    for (unsigned step = array_size / 2; step > 0; step /= 2) {
      __syncthreads();
      const unsigned right = (2 * step * (threadIdx.x + 1)) - 1;
      if (right < array_size) {
        const unsigned left = item(right - step);
        item(right - step) = item(right);
        item(right) += left;
      }
    }
  }
  __syncthreads();
  for (unsigned i = threadIdx.x; i < array_size; i += blockDim.x) out[i] = item(i);
}

__host__ __device__ auto array_plan(size_t size) {
  return kerf::layout(kerf::array<unsigned>(size), kerf::object<kerf::scan_storage<unsigned>>());
}

/// Both the block size and the length are read at run time.
__global__ void scan_by_kerf(cuda::std::span<const unsigned> in, unsigned* out) {
  auto [items, storage] = array_plan(in.size()).carve();
  kerf::block_scan scan(storage);
  for (unsigned i = threadIdx.x; i < items.size(); i += blockDim.x) items[i] = in[i];
  for (int scans = 0; scans < array_scans; ++scans) scan.exclusive_range(items, items);
  for (unsigned i = threadIdx.x; i < items.size(); i += blockDim.x) out[i] = items[i];
}

void measure_array(unsigned threads) {
  const auto in = bench::take<unsigned>(array_size);
  const auto out = bench::take<unsigned>(array_size);
  bench::fill(in, bench::random_below{256});
  std::vector<unsigned> expected = bench::to_host(in);
  for (int scans = 0; scans < array_scans; ++scans) {
    std::exclusive_scan(expected.begin(), expected.end(), expected.begin(), 0U);
  }
  const auto time = [&](auto call) {
    bench::poison(out);
    const double us = bench::time_us(call);
    bench::check(bench::to_host(out) == expected, "a scan of shared memory gave a wrong result");
    return us / array_scans;
  };
  bench::ours(
      time([&] { return kerf::launch(scan_by_kerf, 1, threads, array_plan(array_size), nullptr, in, out.data()); }));
  bench::peer("Tree", time([&] { scan_by_tree<<<1, array_size / 2>>>(in.data(), out.data()); }));
}

const bench::table arrays("scan of shared memory", [] {
  for (const unsigned threads : {256U, 1024U}) {
    bench::row(bench::count(threads) + " threads", [&] { measure_array(threads); });
  }
});

#endif

}  // namespace
