// examples/consumer_warps.cu, beside the same pipeline with a scan of raw shuffles.
#include "support/compare.cuh"
#include "support/report.cuh"

#define main run_example                  // NOLINT(readability-identifier-naming)
#include "../examples/consumer_warps.cu"  // NOLINT(bugprone-suspicious-include)
#undef main

namespace {

__device__ int scan_lanes(int x) {
  for (unsigned distance = 1; distance < 32; distance *= 2) {
    const int earlier = __shfl_up_sync(~0U, x, distance);
    if (threadIdx.x % 32 >= distance) x += earlier;
  }
  return x;
}

/// For rows of whole tiles. Each thread takes one vector at a time, so that every access is coalesced.
__global__ __launch_bounds__(threads) void scan_rows_by_hand(kerf::image_view<const int> in,
                                                             kerf::image_view<int> out) {
  auto [tiles, full, empty, storage] = plan().carve();
  auto* warp_totals = reinterpret_cast<int (*)[consumer_warps]>(&storage);
  const ring pipeline = {tiles, full, empty};
  pipeline.open();
  if (threadIdx.x >= consumers) {
    if (threadIdx.x == consumers) pipeline.produce(kerf::row(in, blockIdx.x));
    return;
  }
  auto* results = reinterpret_cast<int4*>(&out(blockIdx.x, 0)) + threadIdx.x;
  int carry = 0;
  unsigned side = 0;
  for (unsigned turn = 0; turn * tile < out.extent(1); ++turn) {
    const auto* vectors = reinterpret_cast<const int4*>(pipeline.await(turn).data()) + threadIdx.x;
    for (int part = 0; part < items / 4; ++part, side ^= 1, results += consumers) {
      int4 own = vectors[part * consumers];
      own.y += own.x;
      own.z += own.y;
      own.w += own.z;
      const int through = scan_lanes(own.w);
      if (threadIdx.x % 32 == 31) warp_totals[side][threadIdx.x / 32] = through;
      asm volatile("bar.sync 1, %0;" : : "n"(consumers) : "memory");
      int before = through - own.w;
      for (unsigned warp = 0; warp < consumer_warps; ++warp) {
        if (warp == threadIdx.x / 32) before += carry;
        carry += warp_totals[side][warp];
      }
      *results = {own.x + before, own.y + before, own.z + before, own.w + before};
    }
    pipeline.release(turn);
  }
}

struct small_number {
  __device__ int operator()(size_t i) const { return static_cast<int>(bench::random_bits(i) % 100); }
};

}  // namespace

int main(int argc, char** argv) {
  bench::report report(argc, argv);
  for (const unsigned rows : {264U, 2048U}) {
    const size_t cols = (rows == 264 ? 64 : 8) * tile;
    const std::string name = std::to_string(rows) + " x " + std::to_string(cols);
    if (!report.wants(name)) continue;
    const bench::buffer<int> values(rows * cols);
    const bench::buffer<int> sums(values.size());
    const bench::buffer<int> expected(values.size());
    bench::fill(values.span(), small_number{});
    const auto in = kerf::image(values.data(), rows, cols);
    bench::check(kerf::device::inclusive_scan_rows(in, kerf::image(expected.data(), rows, cols)));
    const auto time = [&](auto kernel) {
      sums.poison();
      const auto out = kerf::image(sums.data(), rows, cols);
      const double us = bench::replayed_us(
          [&](cudaStream_t stream) { bench::check(kerf::launch(kernel, rows, threads, plan(), stream, in, out)); }, 10);
      bench::check_equal(sums.data(), expected.data(), sums.size(), name);
      return us;
    };
    report.add(name, {{"kerf_us", time(scan_rows)}, {"hand_us", time(scan_rows_by_hand)}});
  }
  report.finish();
}
