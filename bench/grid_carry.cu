// Kernels that a user writes with grid_carry: a scan of a whole array, and examples/compact.cu beside CUB's.
#include <cub/device/device_scan.cuh>
#include <cub/device/device_select.cuh>

#include "support/compare.cuh"
#include "support/report.cuh"

#define main run_example           // NOLINT(readability-identifier-naming)
#include "../examples/compact.cu"  // NOLINT(bugprone-suspicious-include)
#undef main

namespace {

constexpr size_t scan_tile = size_t{threads} * 32;

__global__ __launch_bounds__(threads, 4) void scan_in_registers(span<const float> in, span<float> out,
                                                                kerf::grid_carry<float> carry) {
  __shared__ kerf::scan_storage<float, threads> storage;
  kerf::block_scan scan(storage, kerf::synced);
  const size_t first = carry.take_tile(scan) * scan_tile;
  float own[32];
  kerf::load(in.subspan(first), own, kerf::fill(0), kerf::prefetch);
  scan.inclusive(own, kerf::carry(carry));
  kerf::store(own, out.subspan(first));
}

__host__ __device__ auto staged_plan() {
  return kerf::layout(kerf::staging<float>(threads), kerf::object<kerf::scan_storage<float, threads>>());
}

__global__ __launch_bounds__(threads) void scan_staged(span<const float> in, span<float> out,
                                                       kerf::grid_carry<float> carry) {
  auto [staging, storage] = staged_plan().carve();
  kerf::block_scan scan(storage, kerf::synced);
  const size_t first = carry.take_tile(scan) * scan_tile;
  scan.inclusive_range(in.subspan(first), out.subspan(first), kerf::length(scan_tile), kerf::carry(carry),
                       kerf::staged(staging), kerf::prefetch, kerf::synced);
}

/// A random number that is positive with this probability.
struct random_value {
  float positive;
  __device__ float operator()(size_t i) const { return positive - bench::random_unit(i); }
};

struct is_close {
  const float* actual;
  const double* expected;
  __device__ bool operator()(size_t i) const { return fabs(actual[i] - expected[i]) < 0.5; }
};

void measure_scan(bench::report& report, size_t size, size_t offset) {
  const std::string name = "scan " + std::to_string(size) + (offset == 0 ? "" : ", odd address");
  if (!report.wants(name)) return;
  const bench::buffer<float> values(size + offset);
  const bench::buffer<float> results(size + offset);
  const bench::buffer<float> first_run(size);
  const bench::buffer<double> expected(size);
  const auto in = values.span().subspan(offset);
  const auto out = results.span().subspan(offset);
  bench::fill(in, random_value{0.5F});
  bench::check(kerf::device::inclusive_scan(in, expected));
  const auto time = [&](auto call, bool same_bits) {
    results.poison();
    call();
    bench::check(cudaMemcpy(first_run.data(), out.data(), out.size_bytes(), cudaMemcpyDefault));
    const double us = bench::median_us(call);
    bench::check_each(size, is_close{out.data(), expected.data()}, name);
    if (same_bits) bench::check_equal(out.data(), first_run.data(), size, name + ", run again,");
    return us;
  };
  const auto tiles = static_cast<unsigned>((size + scan_tile - 1) / scan_tile);
  const auto user_us = [&](auto kernel, auto layout) {
    return time([&] { bench::check(kerf::launch(kernel, tiles, threads, layout, nullptr, in, out, {})); }, true);
  };
  size_t bytes = 0;
  bench::check(cub::DeviceScan::InclusiveSum(nullptr, bytes, in.data(), out.data(), size));
  const bench::buffer<char> scratch(bytes);
  const auto with_cub = [&] {
    bench::check(cub::DeviceScan::InclusiveSum(scratch.data(), bytes, in.data(), out.data(), size));
  };
  report.add(name, {{"registers_us", user_us(scan_in_registers, kerf::layout())},
                    {"staged_us", user_us(scan_staged, staged_plan())},
                    {"device_scan_us", time([&] { bench::check(kerf::device::inclusive_scan(in, out)); }, true)},
                    {"cub_us", time(with_cub, false)},
                    {"copy_us", bench::copy_us(results.data(), values.data(), in.size_bytes())}});
}

struct is_positive {
  __device__ bool operator()(float x) const { return x > 0; }
};

void measure_compaction(bench::report& report, size_t size, int percent) {
  const std::string name = "copy_if " + std::to_string(size) + ", keeping " + std::to_string(percent) + "%";
  if (!report.wants(name)) return;
  const bench::buffer<float> in(size);
  const bench::buffer<float> out(size);
  const bench::buffer<float> expected(size);
  const bench::buffer<unsigned> counts(2);
  bench::fill(in.span(), random_value{static_cast<float>(percent) / 100});
  out.poison();
  size_t bytes = 0;
  const auto select = [&](void* scratch) {
    bench::check(cub::DeviceSelect::If(scratch, bytes, in.data(), expected.data(), counts.data() + 1,
                                       static_cast<int>(size), is_positive{}));
  };
  select(nullptr);
  const bench::buffer<char> scratch(bytes);
  const double cub = bench::median_us([&] { select(scratch.data()); });
  const double kerf = bench::median_us([&] { bench::check(compact(in.span(), out.span(), counts.data())); });
  const auto kept = counts.to_host();
  bench::check(kept[0] == kept[1], name + " gave a wrong count");
  bench::check_equal(out.data(), expected.data(), kept[0], name);
  report.add(name, {{"kerf_us", kerf}, {"cub_us", cub}, {"speedup", cub / kerf}});
}

}  // namespace

int main(int argc, char** argv) {
  bench::report report(argc, argv);
  for (const size_t size : {size_t{1} << 28, size_t{1} << 27, size_t{1} << 24}) measure_scan(report, size, 0);
  measure_scan(report, 100'000'007, 1);
  for (const size_t size : {size_t{1} << 27, size_t{10'000'019}}) {
    for (const int percent : {1, 50, 99}) measure_compaction(report, size, percent);
  }
  report.finish();
}
