// The time that a small call spends on the host, beside a bare launch and CUB with its scratch already allocated.
#include <chrono>
#include <cub/device/device_histogram.cuh>
#include <cub/device/device_scan.cuh>
#include <numeric>

#include "support/report.cuh"

namespace {

using cuda::std::span;

constexpr int threads = 128;

/// The median over batches of calls, in nanoseconds a call. A batch is too short to fill the driver's queue, so no call
/// waits for the GPU.
template <class Call>
double host_ns(Call call) {
  constexpr int calls = 50;
  std::vector<double> batches(301);
  for (double& nanoseconds : batches) {
    const auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < calls; ++i) bench::check(call());
    nanoseconds = std::chrono::duration<double, std::nano>(std::chrono::steady_clock::now() - start).count() / calls;
    bench::check(cudaDeviceSynchronize());
  }
  std::sort(batches.begin(), batches.end());
  return batches[batches.size() / 2];
}

/// The same for a call that must set `out` to `expected`.
template <class Call>
double host_ns(const bench::buffer<int>& out, const std::vector<int>& expected, Call call) {
  out.poison();
  bench::check(cudaDeviceSynchronize());
  const double nanoseconds = host_ns(call);
  bench::check(out.to_host() == expected, "a timed call gave a wrong result");
  return nanoseconds;
}

std::vector<int> random_bytes(size_t size) {
  std::vector<int> values(size);
  for (size_t i = 0; i < size; ++i) values[i] = static_cast<int>(bench::random_bits(i) % 256);
  return values;
}

__global__ void write_ranks(span<int> out) { out[threadIdx.x] = static_cast<int>(threadIdx.x); }

void time_launch(bench::report& report, cudaStream_t stream, int shared_items) {
  const std::string row = "launch, " + std::to_string(shared_items * sizeof(int)) + " shared bytes";
  if (!report.wants(row)) return;
  const bench::buffer<int> out(threads);
  std::vector<int> ranks(threads);
  std::iota(ranks.begin(), ranks.end(), 0);
  const auto layout = kerf::array<int>(shared_items);
  const cudaLaunchConfig_t config = {1, threads, layout.bytes(), stream, nullptr, 0};
  const auto ours = [&] { return kerf::launch(write_ranks, 1, threads, layout, stream, out.span()); };
  const auto bare = [&] { return cudaLaunchKernelEx(&config, write_ranks, out.span()); };
  report.add(row, {{"kerf_ns", host_ns(out, ranks, ours)}, {"bare_ns", host_ns(out, ranks, bare)}});
}

/// `call(scratch, bytes)` is a call of CUB's.
template <class Call>
double cub_ns(const bench::buffer<int>& out, const std::vector<int>& expected, Call call) {
  size_t bytes = 0;
  bench::check(call(nullptr, bytes));
  const bench::buffer<char> scratch(bytes);
  return host_ns(out, expected, [&] { return call(scratch.data(), bytes); });
}

void time_scan(bench::report& report, cudaStream_t stream, int size) {
  const std::string row = "scan of " + std::to_string(size);
  if (!report.wants(row)) return;
  std::vector<int> sums = random_bytes(size);
  const bench::buffer<int> in(sums);
  const bench::buffer<int> out(size);
  std::partial_sum(sums.begin(), sums.end(), sums.begin());
  size_t needed = 0;
  bench::check(kerf::device::inclusive_scan(in, out, kerf::workspace_size_to(needed)));
  const bench::buffer<char> workspace(needed);
  const auto pooled = [&] { return kerf::device::inclusive_scan(in, out, kerf::stream(stream)); };
  const auto given = [&] {
    return kerf::device::inclusive_scan(in, out, kerf::stream(stream), kerf::workspace(workspace));
  };
  const auto theirs = [&](void* scratch, size_t& bytes) {
    return cub::DeviceScan::InclusiveSum(scratch, bytes, in.data(), out.data(), size, stream);
  };
  report.add(row, {{"kerf_ns", host_ns(out, sums, pooled)},
                   {"kerf_workspace_ns", host_ns(out, sums, given)},
                   {"cub_ns", cub_ns(out, sums, theirs)}});
}

void time_histogram(bench::report& report, cudaStream_t stream, int size) {
  const std::string row = "histogram of " + std::to_string(size);
  if (!report.wants(row)) return;
  constexpr int bins = 256;
  const std::vector<int> samples = random_bytes(size);
  const bench::buffer<int> in(samples);
  const bench::buffer<int> out(bins);
  std::vector<int> counts(bins);
  for (const int sample : samples) ++counts[sample];
  const auto ours = [&] { return kerf::device::histogram(in, out, kerf::stream(stream)); };
  const auto theirs = [&](void* scratch, size_t& bytes) {
    return cub::DeviceHistogram::HistogramEven(scratch, bytes, in.data(), out.data(), bins + 1, 0, bins, size, stream);
  };
  report.add(row, {{"kerf_ns", host_ns(out, counts, ours)}, {"cub_ns", cub_ns(out, counts, theirs)}});
}

/// Windows that reach one column, and `radius_y` rows.
void time_window(bench::report& report, cudaStream_t stream, int radius_y) {
  constexpr int side = 64;
  const std::string row = radius_y == 0 ? "window_rows of 64 x 64" : "window_box of 64 x 64";
  if (!report.wants(row)) return;
  const std::vector<int> pixels = random_bytes(side * side);
  std::vector<int> sums(pixels.size());
  for (int i = 0; i < side * side; ++i) {
    for (int j = 0; j < side * side; ++j) {
      if (std::abs((i / side) - (j / side)) <= radius_y && std::abs((i % side) - (j % side)) <= 1) sums[i] += pixels[j];
    }
  }
  const bench::buffer<int> in(pixels);
  const bench::buffer<int> out(pixels.size());
  const auto ours = [&] {
    const auto from = kerf::image(in.data(), side, side);
    const auto to = kerf::image(out.data(), side, side);
    return radius_y == 0 ? kerf::device::window_rows(from, to, 1, kerf::stream(stream))
                         : kerf::device::window_box(from, to, radius_y, 1, kerf::stream(stream));
  };
  report.add(row, {{"kerf_ns", host_ns(out, sums, ours)}});
}

}  // namespace

int main(int argc, char** argv) {
  bench::report report(argc, argv);
  cudaStream_t stream = nullptr;
  bench::check(cudaStreamCreate(&stream));
  for (const int shared_items : {0, 1024}) time_launch(report, stream, shared_items);
  for (const int size : {1'000, 20'000, 1'000'000}) time_scan(report, stream, size);
  time_histogram(report, stream, 10'000);
  for (const int radius_y : {0, 1}) time_window(report, stream, radius_y);
  bench::check(cudaStreamDestroy(stream));
  report.finish();
}
