// examples/consumer_warps.cu, beside the same pipeline with a scan of raw shuffles.
#include <kerf/kerf.cuh>

#include "../support/bench.cuh"

#define main run_consumer_example            // NOLINT(readability-identifier-naming)
#include "../../examples/consumer_warps.cu"  // NOLINT(bugprone-suspicious-include)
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

void time_rows(unsigned rows, size_t cols) {
  const auto values = bench::take<int>(rows * cols);
  const auto sums = bench::take<int>(values.size());
  bench::fill(values, bench::random_below{100});
  const auto is_sum = [=] __device__(size_t i) { return sums[i] == values[i] + (i % cols == 0 ? 0 : sums[i - 1]); };
  const auto time = [&](auto kernel) {
    bench::poison(sums);
    const auto in = kerf::image(values.data(), rows, cols);
    const auto out = kerf::image(sums.data(), rows, cols);
    const double us = bench::replayed_us(
        [&](cudaStream_t stream) { return kerf::launch(kernel, rows, threads, plan(), stream, in, out); }, 10);
    bench::check_each(sums.size(), is_sum);
    return us;
  };
  bench::ours(time(scan_rows));
  bench::peer("Raw shuffles", time(scan_rows_by_hand));
}

const bench::table pipelines("consumer warps", [] {
  for (const unsigned rows : {264U, 2048U}) {
    const size_t cols = (rows == 264 ? 64 : 8) * tile;
    bench::row(bench::count(rows) + " x " + bench::count(cols), [&] { time_rows(rows, cols); });
  }
});

}  // namespace
