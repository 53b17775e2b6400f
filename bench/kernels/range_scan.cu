// A block scans each row of an image in global memory with inclusive_range, in its three forms, beside a copy.
#include <kerf/kerf.cuh>

#include "../support/bench.cuh"

namespace {

constexpr int threads = 256;

template <int Fixed, bool Staged>
__host__ __device__ auto plan() {
  return kerf::layout(kerf::staging<unsigned>(Staged ? threads : 0),
                      kerf::object<kerf::scan_storage<unsigned, Fixed>>());
}

template <int Fixed, bool Staged>
__global__ void scan_rows(kerf::image_view<const unsigned> in, kerf::image_view<unsigned> out) {
  auto [staging, storage] = plan<Fixed, Staged>().carve();
  kerf::block_scan scan(storage, kerf::synced);
  if constexpr (Staged) {
    scan.inclusive_range(kerf::row(in, blockIdx.x), kerf::row(out, blockIdx.x), kerf::staged(staging));
  } else {
    scan.inclusive_range(kerf::row(in, blockIdx.x), kerf::row(out, blockIdx.x));
  }
}

void time_rows(size_t cols) {
  const auto rows = static_cast<unsigned>((size_t{1} << 26) / cols);
  const auto values = bench::take<unsigned>(rows * cols);
  const auto sums = bench::take<unsigned>(values.size());
  bench::fill(values, bench::random_below{~0U});
  const auto is_sum = [=] __device__(size_t i) { return sums[i] == values[i] + (i % cols == 0 ? 0 : sums[i - 1]); };
  const auto time = [&](const char* name, auto kernel, auto layout) {
    bench::poison(sums);
    const auto in = kerf::image(values.data(), rows, cols);
    const auto out = kerf::image(sums.data(), rows, cols);
    bench::ours(name, bench::time_us([&] { return kerf::launch(kernel, rows, threads, layout, nullptr, in, out); }));
    bench::check_each(sums.size(), is_sum, name);
  };
  time("Any block size", scan_rows<0, false>, plan<0, false>());
  time("Fixed block size", scan_rows<threads, false>, plan<threads, false>());
  time("Staged", scan_rows<threads, true>, plan<threads, true>());
  bench::limit(values.size_bytes(), sums.size_bytes());
}

const bench::table range_scans("range scan", [] {
  for (const size_t cols : {1000, 8192, 8193, 100'003}) {
    bench::row("rows of " + bench::count(cols), [&] { time_rows(cols); });
  }
});

}  // namespace
