// Scans of computed items, of segments and down columns, a histogram of computed samples, and windows that are not
// centred. Each is beside its limit: a copy of as many bytes as it must read and write. device_scan_torch.py times
// torch.cumsum on the same columns.
#include <thrust/iterator/counting_iterator.h>
#include <thrust/iterator/transform_iterator.h>

#include <cmath>
#include <cub/device/device_scan.cuh>
#if __has_include(<cub/device/device_segmented_scan.cuh>)
#include <cub/device/device_segmented_scan.cuh>
#define KERF_BENCH_SEGMENTED_SCAN
#endif

#include "support/compare.cuh"
#include "support/known_sums.cuh"
#include "support/report.cuh"

namespace {

using bench::is_segment_sum;
using bench::level;
using bench::segment_of;
using cuda::std::span;

constexpr size_t items = size_t{1} << 27;

struct difference {
  size_t step;
  __device__ int operator()(size_t i) const { return level(i + step) - level(i); }
};

struct random_below {
  unsigned end;
  size_t seed;
  __device__ int operator()(size_t i) const { return static_cast<int>(bench::random_bits(i + (seed << 32)) % end); }
};

struct length_between {
  const int* starts;
  const int* ends;
  __host__ __device__ int operator()(size_t i) const { return ends[i] - starts[i]; }
};

struct look_up {
  const int* table;
  __host__ __device__ int operator()(int i) const { return table[i]; }
};

struct cell_of_pair {
  const int* xs;
  const int* ys;
  __device__ int operator()(size_t i) const { return (ys[i] * 64) + xs[i]; }
};

__global__ void count_plainly(size_t size, cell_of_pair cell, int* counts) {
  for (size_t i = (size_t{blockIdx.x} * blockDim.x) + threadIdx.x; i < size; i += size_t{gridDim.x} * blockDim.x) {
    atomicAdd(counts + cell(i), 1);
  }
}

struct is_column_sum {
  const float* out;
  size_t width;
  __device__ bool operator()(size_t i) const {
    return out[i] == static_cast<float>(level(i + width) - level(i % width));
  }
};

struct is_window_sum {
  const float* out;
  size_t width;
  size_t before;
  size_t after;
  __device__ bool operator()(size_t i) const {
    const size_t x = i % width;
    return out[i] == static_cast<float>(level(i + min(after, width - 1 - x) + 1) - level(i - min(before, x)));
  }
};

class table {
 public:
  explicit table(bench::report& report) : report_(report) {
    copy_us_ = bench::copy_us(out_.data(), in_.data(), items * sizeof(float));
  }

  void offsets_from_two_columns() {
    bench::fill(first_.span(), random_below{8, 1});
    bench::fill(second_.span(), random_below{16, 2});
    const length_between length = {first_.data(), second_.data()};
    compare_sums("offsets from two columns", thrust::make_transform_iterator(thrust::counting_iterator<int>(0), length),
                 12, [&](span<int> out) { return kerf::device::exclusive_scan(kerf::generate(items, length), out); });
  }

  /// A table of one item makes it a cheap transform.
  void gather(unsigned size) {
    bench::fill(first_.span(), random_below{size, 1});
    bench::fill(second_.span(), random_below{16, 2});
    const look_up entry = {second_.data()};
    compare_sums("gather from " + std::to_string(size), thrust::make_transform_iterator(first_.data(), entry), 8,
                 [&](span<int> out) { return kerf::device::exclusive_scan(first_, out, kerf::transform(entry)); });
  }

  /// `length(u)` is a segment's length for a random u in (0, 1].
  template <class Length>
  void segments(const std::string& lengths, Length length) {
    const std::string name = "segments, " + lengths;
    if (!report_.wants(name)) return;
    std::vector<int> cuts = {0};
    while (cuts.back() < int{items}) {
      const double wanted = length(1 - static_cast<double>(bench::random_unit(cuts.size())));
      cuts.push_back(static_cast<int>(std::min<double>(cuts.back() + std::floor(wanted), items)));
    }
    const bench::buffer<int> offsets(cuts);
    const bench::buffer<float> totals(cuts.size());
    bench::fill(in_.span(), difference{1});
    bench::fill(first_.span(), segment_of{offsets.span()});
    const auto time = [&](auto call, int repeats = 7) {
      out_.poison();
      const double us = bench::median_us([&] { bench::check(call()); }, repeats);
      bench::check_each(items, is_segment_sum{out_.data(), first_.data(), offsets.data()}, name);
      return us;
    };
    const auto scan = [&](auto... options) {
      return time([&] { return kerf::device::inclusive_scan(in_, out_, options...); });
    };
    size_t bytes = scratch_.size();
    const double kerf = scan(kerf::segments(offsets));
    std::vector<bench::report::figure> figures = {
        {"kerf_us", kerf},
        {"limit_%", 100 * limit_us(8 + (4. * static_cast<double>(cuts.size()) / items)) / kerf},
        {"with_totals_us", scan(kerf::segments(offsets), kerf::total_to(totals.data()))},
        {"by_key_us", scan(kerf::segments_by(first_))},
        {"cub_by_key_us", time([&] {
           return cub::DeviceScan::InclusiveSumByKey(scratch_.data(), bytes, first_.data(), in_.data(), out_.data(),
                                                     int{items});
         })}};
#ifdef KERF_BENCH_SEGMENTED_SCAN
    const auto segmented = [&] {
      return cub::DeviceSegmentedScan::InclusiveSegmentedSum(scratch_.data(), bytes, in_.data(), out_.data(),
                                                             offsets.data(), offsets.data() + 1, cuts.size() - 1);
    };
    figures.push_back({"cub_segmented_us", time(segmented, 1)});
#endif
    report_.add(name, figures);
  }

  void columns(size_t height, size_t width) {
    const std::string name = "columns of " + std::to_string(height) + " x " + std::to_string(width);
    if (!report_.wants(name)) return;
    bench::fill(in_.span(), difference{width});
    out_.poison();
    const double us = bench::median_us(
        [&] {
          bench::check(kerf::device::inclusive_scan_rows(kerf::transposed(kerf::image(in_.data(), height, width)),
                                                         kerf::transposed(kerf::image(out_.data(), height, width))));
        },
        7);
    bench::check_each(height * width, is_column_sum{out_.data(), width}, name);
    report_.add(name,
                {{"kerf_us", us}, {"limit_%", 100 * limit_us(8. * static_cast<double>(height * width) / items) / us}});
  }

  void histogram_of_pairs() {
    const std::string name = "histogram of two arrays";
    if (!report_.wants(name)) return;
    bench::fill(first_.span(), random_below{64, 1});
    bench::fill(second_.span(), random_below{64, 2});
    const cell_of_pair cell = {first_.data(), second_.data()};
    const bench::buffer<int> counts(size_t{64} * 64);
    const bench::buffer<int> expected(std::vector<int>(counts.size()));
    bench::check(kerf::launch(count_plainly, 1024, 256, kerf::layout(), nullptr, items, cell, expected.data()));
    const double us =
        bench::median_us([&] { bench::check(kerf::device::histogram(kerf::generate(items, cell), counts)); });
    bench::check_equal(counts.data(), expected.data(), counts.size(), name);
    report_.add(name,
                {{"kerf_us", us},
                 {"read_us", bench::read_us(first_.data(), items * 4) + bench::read_us(second_.data(), items * 4)}});
  }

  void windows(size_t before, size_t after) {
    constexpr size_t side = 8192;
    const std::string name = "window, reach " + std::to_string(before) + " and " + std::to_string(after);
    if (!report_.wants(name)) return;
    bench::fill(in_.span(), difference{1});
    const auto time = [&](auto reach, size_t back, size_t on) {
      out_.poison();
      const double us = bench::median_us([&] {
        bench::check(kerf::device::window_rows(kerf::image(in_.data(), side, side),
                                               kerf::image(out_.data(), side, side), reach));
      });
      bench::check_each(side * side, is_window_sum{out_.data(), side, back, on}, name);
      return us;
    };
    const size_t radius = (before + after + 1) / 2;
    report_.add(name, {{"kerf_us", time(kerf::reach(before, after), before, after)},
                       {"centred_us", time(radius, radius, radius)}});
  }

 private:
  [[nodiscard]] double limit_us(double bytes_each) const { return copy_us_ * bytes_each / 8; }

  template <class Iterator, class Scan>
  void compare_sums(const std::string& name, Iterator input, double bytes_each, Scan scan) {
    if (!report_.wants(name)) return;
    const span out(reinterpret_cast<int*>(out_.data()), items);
    auto* expected = reinterpret_cast<int*>(in_.data());
    size_t bytes = scratch_.size();
    out_.poison();
    const double kerf = bench::median_us([&] { bench::check(scan(out)); }, 7);
    const double cub = bench::median_us(
        [&] { bench::check(cub::DeviceScan::ExclusiveSum(scratch_.data(), bytes, input, expected, int{items})); }, 7);
    bench::check_equal(out.data(), expected, items, name);
    report_.add(name, {{"kerf_us", kerf}, {"limit_%", 100 * limit_us(bytes_each) / kerf}, {"cub_us", cub}});
  }

  bench::report& report_;
  bench::buffer<float> in_{items};
  bench::buffer<float> out_{items};
  bench::buffer<int> first_{items};
  bench::buffer<int> second_{items};
  bench::buffer<char> scratch_{size_t{64} << 20};
  double copy_us_ = 0;
};

}  // namespace

int main(int argc, char** argv) {
  bench::report report(argc, argv);
  table rows(report);
  rows.offsets_from_two_columns();
  for (const unsigned size : {1U, 1U << 16, 1U << 22, 1U << 27}) rows.gather(size);
  for (const int mean : {8, 64, 1024, 65'536}) {
    rows.segments("mean " + std::to_string(mean), [=](double u) { return 0.5 - (mean * std::log(u)); });
  }
  rows.segments("power law", [](double u) { return 1 / u; });
  rows.segments("one", [](double /*u*/) { return double{items}; });
  rows.segments("90% empty", [](double u) { return u > 0.1 ? 0 : 12'800 * u; });
  for (const size_t width : {2, 8, 64, 4096, 1 << 17, 1 << 20, 1 << 23}) rows.columns(items / width, width);
  rows.columns(44'739'242, 3);
  rows.columns(100'003, 1001);
  rows.histogram_of_pairs();
  for (const size_t before : {1, 16, 139, 140}) rows.windows(before, 0);
  rows.windows(70, 69);
  report.finish();
}
