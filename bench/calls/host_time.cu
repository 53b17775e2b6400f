// The time that a small call spends on the host, beside a bare launch and CUB with its scratch already allocated.
#include <algorithm>
#include <chrono>
#include <cub/device/device_histogram.cuh>
#include <cub/device/device_scan.cuh>
#include <kerf/kerf.cuh>
#include <numeric>

#include "../support/bench.cuh"

namespace {

using cuda::std::span;

constexpr int threads = 128;

/// The median over batches of calls, each of which must set `out` to `expected`. A batch is too short to fill the
/// driver's queue, so no call waits for the GPU.
template <class Call>
double host_us(span<int> out, const std::vector<int>& expected, Call call) {
  constexpr int calls = 50;
  bench::poison(out);
  std::vector<double> batches(101);
  for (double& us : batches) {
    bench::check(cudaDeviceSynchronize());
    const auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < calls; ++i) bench::check(call());
    us = std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count() / calls;
  }
  bench::check(bench::to_host(out) == expected, "a call gave a wrong result");
  return bench::median(batches);
}

/// `call(scratch, bytes)` is a call of CUB's.
template <class Call>
void time_cub(span<int> out, const std::vector<int>& expected, Call call) {
  bench::peer("CUB", host_us(out, expected, bench::with_scratch(call)));
}

span<int> random_bytes(size_t size) {
  const auto values = bench::take<int>(size);
  bench::fill(values, bench::random_below{256});
  return values;
}

__global__ void write_ranks(span<int> out) { out[threadIdx.x] = static_cast<int>(threadIdx.x); }

void time_launch(cudaStream_t stream) {
  const auto out = bench::take<int>(threads);
  std::vector<int> ranks(threads);
  std::iota(ranks.begin(), ranks.end(), 0);
  const auto layout = kerf::array<int>(1024);
  const cudaLaunchConfig_t config = {1, threads, layout.bytes(), stream, nullptr, 0};
  bench::ours(host_us(out, ranks, [&] { return kerf::launch(write_ranks, 1, threads, layout, stream, out); }));
  bench::peer("Bare launch", host_us(out, ranks, [&] { return cudaLaunchKernelEx(&config, write_ranks, out); }));
}

void time_scan(cudaStream_t stream, int size) {
  const auto in = random_bytes(size);
  const auto out = bench::take<int>(size);
  std::vector<int> sums = bench::to_host(in);
  std::partial_sum(sums.begin(), sums.end(), sums.begin());
  const auto scan = [&](auto... options) {
    return host_us(out, sums, [&] { return kerf::device::inclusive_scan(in, out, kerf::stream(stream), options...); });
  };
  const auto workspace = bench::take<char>(1 << 20);
  bench::ours(scan());
  bench::ours("With a workspace", scan(kerf::workspace(workspace)));
  time_cub(out, sums, [&](void* scratch, size_t& bytes) {
    return cub::DeviceScan::InclusiveSum(scratch, bytes, in.data(), out.data(), size, stream);
  });
}

void time_histogram(cudaStream_t stream, int size) {
  constexpr int bins = 256;
  const auto in = random_bytes(size);
  const auto out = bench::take<int>(bins);
  std::vector<int> counts(bins);
  for (const int sample : bench::to_host(in)) ++counts[sample];
  bench::ours(host_us(out, counts, [&] { return kerf::device::histogram(in, out, kerf::stream(stream)); }));
  time_cub(out, counts, [&](void* scratch, size_t& bytes) {
    return cub::DeviceHistogram::HistogramEven(scratch, bytes, in.data(), out.data(), bins + 1, 0, bins, size, stream);
  });
}

const bench::table calls("host time", [] {
  cudaStream_t stream = nullptr;
  bench::check(cudaStreamCreate(&stream));
  bench::row("`launch`", [&] { time_launch(stream); });
  for (const int size : {20'000, 1'000'000})
    bench::row("scan of " + bench::count(size), [&] { time_scan(stream, size); });
  bench::row("histogram of 10,000", [&] { time_histogram(stream, 10'000); });
  bench::check(cudaStreamDestroy(stream));
});

}  // namespace
