// A block scans each row of an image in global memory with inclusive_range, in its three forms, beside a copy.
#include "support/compare.cuh"
#include "support/report.cuh"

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

struct random_word {
  __device__ unsigned operator()(size_t i) const { return bench::random_bits(i); }
};

}  // namespace

int main(int argc, char** argv) {
  bench::report report(argc, argv);
  const bench::buffer<unsigned> values(size_t{1} << 26);
  const bench::buffer<unsigned> sums(values.size());
  const bench::buffer<unsigned> expected(values.size());
  bench::fill(values.span(), random_word{});
  for (const size_t cols : {1000, 8192, 8193, 100'003}) {
    const auto rows = static_cast<unsigned>(values.size() / cols);
    const std::string name = std::to_string(rows) + " x " + std::to_string(cols);
    if (!report.wants(name)) continue;
    const auto in = kerf::image(values.data(), rows, cols);
    bench::check(kerf::device::inclusive_scan_rows(in, kerf::image(expected.data(), rows, cols)));
    const auto time = [&](auto kernel, auto layout) {
      sums.poison();
      const auto out = kerf::image(sums.data(), rows, cols);
      const double us =
          bench::median_us([&] { bench::check(kerf::launch(kernel, rows, threads, layout, nullptr, in, out)); });
      bench::check_equal(sums.data(), expected.data(), in.size(), name);
      return us;
    };
    report.add(name, {{"any_size_us", time(scan_rows<0, false>, plan<0, false>())},
                      {"fixed_us", time(scan_rows<threads, false>, plan<threads, false>())},
                      {"staged_us", time(scan_rows<threads, true>, plan<threads, true>())},
                      {"copy_us", bench::copy_us(sums.data(), values.data(), in.size() * sizeof(unsigned))}});
  }
  report.finish();
}
