// Scans with heads: examples/reduce_by_key.cu beside CUB's, and a block scan with heads beside the same scan without.
#include <cub/device/device_reduce.cuh>
#include <kerf/kerf.cuh>

#include "../support/bench.cuh"

#define main run_reduce_by_key_example      // NOLINT(readability-identifier-naming)
#include "../../examples/reduce_by_key.cu"  // NOLINT(bugprone-suspicious-include)
#undef main

namespace {

/// Keys in runs whose lengths are uniform from 1 to `longest`.
span<int> keys_in_runs(size_t size, unsigned longest, size_t skip) {
  const auto keys = bench::take<int>(size, skip);
  const auto ends = bench::take<unsigned>(longest == 1 ? size : (3 * size / longest) + 1000);
  bench::fill(ends, [=] __device__(size_t i) { return 1 + (bench::random_bits(i) % longest); });
  bench::check(kerf::device::inclusive_scan(ends, ends));
  bench::fill(keys, [] __device__(size_t) { return 0; });
  bench::for_each_index(ends.size(), [=] __device__(size_t i) {
    if (ends[i] < size) keys[ends[i]] = 1;
  });
  bench::check(kerf::device::inclusive_scan(keys, keys));
  return keys;
}

void time_reduce_by_key(span<int> keys, size_t skip) {
  const size_t size = keys.size();
  const auto values = bench::take<float>(size, skip);
  bench::fill(values,
              [] __device__(size_t i) { return static_cast<int>(bench::random_bits(i) % 9) - 4; });  // exact sums
  const auto counts = bench::take<unsigned>(2);
  const keyed_sums out = {bench::take<int>(size), bench::take<float>(size), counts.data()};
  const keyed_sums expected = {bench::take<int>(size), bench::take<float>(size), counts.data() + 1};
  bench::ours(bench::time_us([&] { return reduce_by_key(keys, values, out); }));
  bench::peer("CUB", bench::cub_us([&](void* scratch, size_t& bytes) {
                return cub::DeviceReduce::ReduceByKey(scratch, bytes, keys.data(), expected.keys.data(), values.data(),
                                                      expected.sums.data(), expected.count, cuda::std::plus<>{},
                                                      static_cast<int>(size));
              }));
  const auto runs = bench::to_host(counts);
  bench::check(runs[0] == runs[1], "the number of runs is wrong");
  bench::check_equal(out.keys.first(runs[1]), expected.keys.data());
  bench::check_equal(out.sums.first(runs[1]), expected.sums.data());
  bench::limit(size * 8, size_t{runs[1]} * 8);
}

const bench::table reductions_by_key("reduce by key", [] {
  constexpr size_t large = size_t{1} << 27;
  bench::row("2^27 in runs of 1 to 1,000", [] { time_reduce_by_key(keys_in_runs(large, 1000, 0), 0); });
  bench::row("2^27 in runs of 1 to 8", [] { time_reduce_by_key(keys_in_runs(large, 8, 0), 0); });
  bench::row("2^27 in runs of 1", [] { time_reduce_by_key(keys_in_runs(large, 1, 0), 0); });
  bench::row("2^27 in one run", [] { time_reduce_by_key(bench::take<int>(large), 0); });
  bench::row("100,000,007 at an odd address", [] { time_reduce_by_key(keys_in_runs(100'000'007, 1000, 1), 1); });
  bench::row("3,000,017 in runs of 1 to 1,000", [] { time_reduce_by_key(keys_in_runs(3'000'017, 1000, 0), 0); });
});

/// The narrowest type with a bit for each of a thread's items.
template <int Items>
using flag_bits = std::conditional_t<Items <= 8, unsigned char, unsigned short>;

/// Scans a tile in each block `scans` times.
template <class T, int Threads, int Items, bool Heads>
__global__ __launch_bounds__(Threads) void scan_tiles(span<const T> in, const flag_bits<Items>* flags, span<T> out,
                                                      int scans) {
  __shared__ kerf::scan_storage<T, Threads> shared;
  const kerf::block_scan scan(shared, kerf::synced);
  const size_t first = size_t{blockIdx.x} * Threads * Items;
  T own[Items];
  [[maybe_unused]] unsigned mask = Heads ? flags[(blockIdx.x * Threads) + threadIdx.x] : 0;
  kerf::load(in.subspan(first), own, kerf::fill(0));
#pragma unroll 2
  for (int done = 0; done < scans; ++done) {
    if constexpr (Heads) {
      scan.inclusive(own, kerf::heads(mask));
      mask = __funnelshift_r(mask, mask, 1);  // so that no work on the flags is done only once
    } else {
      scan.inclusive(own);
    }
  }
  kerf::store(own, out.subspan(first));
}

template <class T, int Items>
struct is_scanned {
  const T* in;
  const flag_bits<Items>* flags;  // or null
  const T* out;
  size_t tile_size;

  __device__ bool operator()(size_t i) const {
    const bool is_head = flags != nullptr && ((flags[i / Items] >> (i % Items)) & 1) != 0;
    return out[i] == (is_head || i % tile_size == 0 ? in[i] : out[i - 1] + in[i]);
  }
};

template <class T, int Threads, int Items>
void time_heads() {
  constexpr size_t tile_size = size_t{Threads} * Items;
  constexpr unsigned tiles = (size_t{1} << 26) / tile_size;
  const auto in = bench::take<T>(tiles * tile_size);
  const auto out = bench::take<T>(in.size());
  const auto flags = bench::take<flag_bits<Items>>(size_t{tiles} * Threads);
  bench::fill(in, bench::random_below{100});
  bench::fill(flags, [] __device__(size_t i) {
    return bench::random_bits(4 * i) & bench::random_bits((4 * i) + 1) & bench::random_bits((4 * i) + 2);
  });
  const auto time = [&](auto kernel, unsigned blocks, int scans) {
    return bench::time_us(
        [&] { return kerf::launch(kernel, blocks, Threads, kerf::layout(), nullptr, in, flags.data(), out, scans); });
  };
  const auto measure = [&](const std::string& name, auto kernel, bool heads) {
    // The scans alone, in nanoseconds for 2,048 threads on every multiprocessor. Floats overflow, at the same speed.
    constexpr int waves = 6;
    constexpr int scans = 250;
    const auto blocks =
        static_cast<unsigned>(waves * bench::device_attribute(cudaDevAttrMultiProcessorCount) * (2048 / Threads));
    const unsigned fitting = std::min(blocks, tiles);
    const double scans_us = time(kernel, fitting, scans) - time(kernel, fitting, 0);
    bench::note("Scan alone " + name + ", ns", 1e3 * scans_us * blocks / fitting / (scans * waves));
    bench::poison(out);
    bench::note("Kernel " + name, time(kernel, tiles, 1));
    bench::check_each(in.size(),
                      is_scanned<T, Items>{in.data(), heads ? flags.data() : nullptr, out.data(), tile_size});
  };
  measure("without", scan_tiles<T, Threads, Items, false>, false);
  measure("with heads", scan_tiles<T, Threads, Items, true>, true);
}

const bench::table scans_with_heads("heads", [] {
  bench::row("u32 128 x 8", time_heads<unsigned, 128, 8>);
  bench::row("u32 256 x 4", time_heads<unsigned, 256, 4>);
  bench::row("u32 256 x 16", time_heads<unsigned, 256, 16>);
  bench::row("u32 1024 x 4", time_heads<unsigned, 1024, 4>);
  bench::row("f32 128 x 8", time_heads<float, 128, 8>);
  bench::row("f32 256 x 4", time_heads<float, 256, 4>);
  bench::row("f32 256 x 16", time_heads<float, 256, 16>);
  bench::row("f32 1024 x 4", time_heads<float, 1024, 4>);
});

}  // namespace
