// Kernels that a user writes with grid_carry: a scan of a whole array, and examples/compact.cu beside CUB's.
#include <cub/device/device_scan.cuh>
#include <cub/device/device_select.cuh>
#include <kerf/kerf.cuh>

#include "../support/bench.cuh"

#define main run_compact_example      // NOLINT(readability-identifier-naming)
#include "../../examples/compact.cu"  // NOLINT(bugprone-suspicious-include)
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

void time_scans(size_t size, size_t skip) {
  const auto in = bench::take<float>(size, skip);
  const auto out = bench::take<float>(size, skip);
  const auto first_run = bench::take<float>(size);
  const auto expected = bench::take<double>(size);
  bench::fill(in, random_value{0.5F});
  bench::check(kerf::device::inclusive_scan(in, expected));
  const auto tiles = static_cast<unsigned>((size + scan_tile - 1) / scan_tile);
  const auto time = [&](const std::string& name, auto kernel, auto layout) {
    bench::check(kerf::launch(kernel, tiles, threads, layout, nullptr, in, first_run, {}));
    bench::poison(out);
    bench::ours(name,
                bench::time_us([&] { return kerf::launch(kernel, tiles, threads, layout, nullptr, in, out, {}); }));
    bench::check_each(size, is_close{out.data(), expected.data()}, name);
    bench::check_equal(out, first_run.data(), name + ", run again,");
  };
  time("Staged", scan_staged, staged_plan());
  time("In registers", scan_in_registers, kerf::layout());
  bench::poison(out);
  bench::peer("CUB", bench::cub_us([&](void* scratch, size_t& bytes) {
                return cub::DeviceScan::InclusiveSum(scratch, bytes, in.data(), out.data(), static_cast<int>(size));
              }));
  bench::check_each(size, is_close{out.data(), expected.data()}, "CUB");
  bench::limit(in.size_bytes(), out.size_bytes());
}

const bench::table scans("scan with a carry", [] {
  for (const size_t size : {1 << 28, 1 << 27, 1 << 24}) bench::row(bench::count(size), [&] { time_scans(size, 0); });
  bench::row("100,000,007, odd address", [] { time_scans(100'000'007, 1); });
});

struct is_positive {
  __device__ bool operator()(float x) const { return x > 0; }
};

void time_compaction(size_t size, int percent) {
  const auto in = bench::take<float>(size);
  const auto out = bench::take<float>(size);
  const auto expected = bench::take<float>(size);
  const auto counts = bench::take<unsigned>(2);
  bench::fill(in, random_value{static_cast<float>(percent) / 100});
  bench::ours(bench::time_us([&] { return compact(in, out, counts.data()); }));
  bench::peer("CUB", bench::cub_us([&](void* scratch, size_t& bytes) {
                return cub::DeviceSelect::If(scratch, bytes, in.data(), expected.data(), counts.data() + 1,
                                             static_cast<int>(size), is_positive{});
              }));
  const auto kept = bench::to_host(counts);
  bench::check(kept[0] == kept[1] && kept[0] <= size, "kerf and CUB keep different numbers of items");
  bench::check_equal(out.first(kept[0]), expected.data());
}

const bench::table compactions("compaction", [] {
  for (const size_t size : {1 << 27, 10'000'019, 3'000'017, 1'000'003}) {
    for (const int percent : {1, 50, 99}) {
      bench::row(bench::count(size) + ", keeping " + std::to_string(percent) + "%",
                 [&] { time_compaction(size, percent); });
    }
  }
});

}  // namespace
