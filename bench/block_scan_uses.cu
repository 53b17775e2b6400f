// block_scan in two common settings: a kernel that loads, scans once and stores, beside cub::BlockScan; and a scan of
// an array in shared memory, beside the textbook tree.
#include <cmath>
#include <numeric>
#include <string>

#include "block_scan/scanners.cuh"
#include "support/report.cuh"
#include "support/timing.cuh"

namespace {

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

// Small enough for a float to hold every sum exactly.
template <class T>
struct small_number {
  __host__ __device__ T operator()(size_t i) const { return static_cast<T>(bench::random_bits(i) % 256); }
};

template <class T>
__global__ void count_wrong(const T* in, const T* out, unsigned tile, unsigned* wrong) {
  const size_t i = (size_t{blockIdx.x} * blockDim.x) + threadIdx.x;
  if (out[i] != in[i] + (i % tile == 0 ? 0 : out[i - 1])) atomicAdd(wrong, 1U);
}

template <class T, int Threads, int Items>
void measure_once(bench::report& report, const std::string& type) {
  const std::string name = "once, " + type + " " + std::to_string(Threads) + " x " + std::to_string(Items);
  if (!report.wants(name)) return;
  constexpr unsigned size = 1U << 26;
  const bench::buffer<T> in(size);
  const bench::buffer<T> out(size);
  bench::fill(in.span(), small_number<T>{});
  const auto time = [&](auto* scanner) {
    const auto kernel = scan_once<std::remove_pointer_t<decltype(scanner)>, T, Threads, Items>;
    out.poison();
    const double us =
        bench::median_us([&] { kernel<<<size / (Threads * Items), Threads>>>(in.data(), out.data()); }, 31);
    const bench::buffer<unsigned> wrong(std::vector<unsigned>(1));
    count_wrong<<<size / 256, 256>>>(in.data(), out.data(), Threads * Items, wrong.data());
    bench::check(wrong.to_host()[0] == 0, name + " gave a wrong result");
    return us;
  };
  double cub = INFINITY;
  bench::for_each_cub_scanner<T, Threads, 1>([&](auto* scanner) { cub = std::min(cub, time(scanner)); });
  const double kerf = time(static_cast<bench::kerf_scanner<T, Threads>*>(nullptr));
  const double copy =
      bench::median_us([&] { cudaMemcpyAsync(out.data(), in.data(), size * sizeof(T), cudaMemcpyDefault); });
  report.add(name, {{"kerf_us", kerf}, {"cub_us", cub}, {"copy_us", copy}, {"speedup", cub / kerf}});
}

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

void measure_array(bench::report& report, unsigned threads) {
  const std::string name = "2048 shared items, " + std::to_string(threads) + " threads";
  if (!report.wants(name)) return;
  const bench::buffer<unsigned> in(array_size);
  const bench::buffer<unsigned> out(array_size);
  bench::fill(in.span(), small_number<unsigned>{});
  std::vector<unsigned> expected = in.to_host();
  for (int scans = 0; scans < array_scans; ++scans)
    std::exclusive_scan(expected.begin(), expected.end(), expected.begin(), 0U);
  const auto time_ns = [&](auto call) {
    out.poison();
    const double us = bench::median_us(call);
    bench::check(out.to_host() == expected, name + " gave a wrong result");
    return 1e3 * us / array_scans;
  };
  const double tree = time_ns([&] { scan_by_tree<<<1, array_size / 2>>>(in.data(), out.data()); });
  const double kerf = time_ns(
      [&] { bench::check(kerf::launch(scan_by_kerf, 1, threads, array_plan(array_size), nullptr, in, out.data())); });
  report.add(name, {{"kerf_ns", kerf}, {"tree_ns", tree}, {"speedup", tree / kerf}});
}

}  // namespace

int main(int argc, char** argv) {
  bench::report report(argc, argv);
  measure_once<unsigned, 128, 4>(report, "u32");
  measure_once<unsigned, 256, 1>(report, "u32");
  measure_once<unsigned, 256, 16>(report, "u32");
  measure_once<unsigned, 1024, 4>(report, "u32");
  measure_once<float, 128, 4>(report, "f32");
  measure_once<float, 256, 1>(report, "f32");
  measure_once<float, 256, 4>(report, "f32");
  measure_once<float, 1024, 4>(report, "f32");
  measure_once<unsigned long long, 256, 4>(report, "u64");
  measure_array(report, 256);
  measure_array(report, 1024);
  report.finish();
}
