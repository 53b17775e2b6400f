// Histograms of samples at and beside edges: those of an edge_bins, which a lookup table finds, and round numbers.
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <algorithm>
#include <cmath>
#include <kerf/device/histogram.cuh>
#include <limits>

#include "histogram_sizes.cuh"
#include "support/support.cuh"

namespace {

using test::device_vector;

constexpr int edge_kinds = 6;

/// The counts of `samples`, from a block of their own or from a batch. For a batch, they are cut into short rows.
template <class Sample, class Binner>
std::vector<unsigned> counted_by_rows(std::vector<Sample> values, const Binner& binner, bool in_batch) {
  const size_t rows = in_batch ? (values.size() / 4096) + 2 : 1;
  const size_t cols = (values.size() + rows - 1) / rows;
  values.resize(rows * cols, static_cast<Sample>(std::nanf("")));
  const device_vector<Sample> samples(values);
  device_vector<unsigned> counts(rows * binner.size());
  test::run(kerf::device::histogram_rows(kerf::image(samples.data(), rows, cols), binner,
                                         kerf::image(counts.data(), rows, binner.size())));
  std::vector<unsigned> totals = counts.to_host();
  for (size_t i = binner.size(); i < totals.size(); ++i) totals[i % binner.size()] += totals[i];
  totals.resize(binner.size());
  return totals;
}

/// By `kind`: even, growing fast, crowded at the top, repeated, with infinite ends, or subnormal. They increase.
template <class Edge>
std::vector<Edge> random_edges(std::mt19937_64& engine, size_t count, int kind) {
  using limits = std::numeric_limits<Edge>;
  const double scale = limits::is_integer ? 1e18 : 1;
  std::vector<Edge> edges(count);
  for (Edge& edge : edges) {
    const double unit = test::uniform(engine, 0.0, 1.0);
    const double choices[] = {unit - 0.5, std::pow(1e-12, unit), -std::pow(1e-6, unit), std::rint(unit * 4) / 4,
                              unit - 0.5, (unit - 0.5) * 1e-40};
    edge = static_cast<Edge>(scale * choices[kind % edge_kinds]);
  }
  if (kind % edge_kinds == 4) {
    edges[0] = limits::is_integer ? limits::lowest() : -limits::infinity();
    edges[1] = limits::is_integer ? limits::max() : limits::infinity();
  }
  std::sort(edges.begin(), edges.end());
  return edges;
}

/// The samples are edges, their neighbours, values between them, and values that are far outside.
template <class Sample, class Edge>
void check_edges(std::mt19937_64& engine, int round, size_t bins, bool in_batch = false) {
  using limits = std::numeric_limits<Sample>;
  const auto edges = random_edges<Edge>(engine, bins + 1, round);
  std::vector<Sample> values = {limits::quiet_NaN(),
                                -limits::quiet_NaN(),
                                limits::infinity(),
                                -limits::infinity(),
                                -Sample{0},
                                static_cast<Sample>(edges[0]),
                                static_cast<Sample>(edges[bins])};
  const auto any_edge = [&] { return static_cast<Sample>(edges[engine() % edges.size()]); };
  while (values.size() < (test::on_gpu ? 300'000 : 3000)) {
    const Sample x = any_edge();
    values.insert(values.end(),
                  {x, std::nextafter(x, limits::max()), std::nextafter(x, limits::lowest()), (x + any_edge()) / 2});
  }
  const bool closed = round / edge_kinds % 2 == 0;
  std::vector<unsigned> expected(bins);
  for (const long double x : values) {
    const auto below = [](long double sample, Edge edge) { return sample < static_cast<long double>(edge); };
    const auto bin = static_cast<size_t>(std::upper_bound(edges.begin(), edges.end(), x, below) - edges.begin()) - 1;
    if (bin < bins) ++expected[bin];
    if (closed && x == static_cast<long double>(edges[bins])) ++expected[bins - 1];
  }
  const device_vector<Edge> levels(edges);
  const auto binner = closed ? kerf::edge_bins(levels).closed() : kerf::edge_bins(levels);
  CAPTURE(round);
  CAPTURE(bins);
  if constexpr (std::is_same_v<Sample, float>) {
    const device_vector<Sample> samples(values);
    device_vector<unsigned> counts(bins);
    test::run(kerf::device::histogram(samples, binner, counts));
    CHECK(test::first_difference(counts.to_host(), expected) == "");
  } else {
    CHECK(test::first_difference(counted_by_rows(values, binner, in_batch), expected) == "");
  }
}

template <class Sample, class Bound>
__global__ void count_evenly(cuda::std::span<const Sample> samples, kerf::even_bins<Bound> binner,
                             cuda::std::span<unsigned> counts) {
  const kerf::block_histogram histogram(kerf::array<unsigned>(counts.size()).carve());
  histogram.add_range(samples, binner);
  histogram.flush_to(counts);
}

/// `number(i)` is the round number for edge i. The samples are those, their neighbours, and zeros.
template <class Sample, class Number>
void check_round_numbers(std::mt19937_64& engine, int bins, bool closed, Number number) {
  __extension__ using wide = __int128;
  const auto exactly = [](long double x) { return static_cast<wide>(std::is_integral_v<Sample> ? x : x * 0x1p64L); };
  const wide lo = exactly(number(0));
  const wide hi = exactly(number(bins));
  std::vector<Sample> values;
  std::vector<unsigned> expected(static_cast<size_t>(bins));
  for (int i = 0; i < 400; ++i) {
    auto x = static_cast<Sample>(i % 7 == 0 ? 0 : number(i % 50 == 1 ? bins : test::uniform(engine, -1, bins + 1)));
    const auto step = static_cast<Sample>(test::uniform(engine, -1, 1));
    if (x != 0) x = std::is_integral_v<Sample> ? x + step : static_cast<Sample>(std::nextafter(x, x + step));
    values.push_back(x);
    if (exactly(x) >= lo && exactly(x) < hi) ++expected[static_cast<size_t>((exactly(x) - lo) * bins / (hi - lo))];
    if (closed && exactly(x) == hi) ++expected.back();
  }
  const device_vector<Sample> samples(values);
  device_vector<unsigned> counts(std::vector<unsigned>(expected.size()));
  const kerf::even_bins open(number(0), number(bins), bins);
  test::run(kerf::launch(count_evenly<Sample, decltype(number(0))>, 1, 8, kerf::array<unsigned>(bins), nullptr, samples,
                         closed ? open.closed() : open, counts));
  CAPTURE(number(0));
  CAPTURE(bins);
  CHECK(test::first_difference(counts.to_host(), expected) == "");
}

/// The floats at and beside the edges, and those that are special. The device must bin them as the host does, which
/// uses no table.
template <class Sample, class Binner>
void check_table_of_edges(const Binner& binner, double lo, double hi, bool in_batch) {
  const test::scoped_multiprocessors one_region(1);
  using limits = std::numeric_limits<float>;
  std::vector<Sample> values;
  std::vector<unsigned> expected(binner.size());
  const auto add = [&](float x) {
    values.push_back(static_cast<Sample>(x));
    if (const int bin = binner(values.back()); bin >= 0) ++expected[static_cast<size_t>(bin)];
  };
  const auto bins = static_cast<int>(binner.size());
  for (int copy = 0; copy < (test::on_gpu ? 3000 : in_batch ? 10 : 4); ++copy) {
    for (int edge = -2; edge <= bins + 2; ++edge) {
      const auto x = static_cast<float>(lo + ((hi - lo) * edge / bins));
      for (const float near : {x, std::nextafter(x, limits::max()), std::nextafter(x, limits::lowest()), -x}) add(near);
    }
    for (const float x : {0.F, limits::denorm_min(), limits::min(), limits::infinity(), limits::quiet_NaN()}) {
      add(x);
      add(-x);
    }
  }
  INFO(lo, " to ", hi, " in ", bins);
  CHECK(test::first_difference(counted_by_rows(values, binner, in_batch), expected) == "");
}

/// Hundredths in the first `channels` of every `period` floats. `on_host` bins as `binner` does.
template <class Binner>
void check_channels(std::mt19937_64& engine, size_t channels, size_t period, const Binner& binner,
                    const Binner& on_host) {
  const size_t pixels = (test::on_gpu ? 1'000'000 : 5000) / period;
  const size_t bins = binner.size();
  std::vector<float> values(pixels * period);
  std::vector<unsigned> expected(channels * bins);
  for (size_t i = 0; i < values.size(); ++i) {
    values[i] = static_cast<float>(test::uniform(engine, -5, 105)) / 100;
    const auto bin = static_cast<size_t>(on_host(values[i]));
    if (i % period < channels && bin < bins) ++expected[(i % period * bins) + bin];
  }
  const device_vector<float> samples(values);
  device_vector<unsigned> counts(expected.size());
  test::run(kerf::device::histogram_rows(kerf::image(samples.data(), channels, pixels, 1, period), binner,
                                         kerf::image(counts.data(), channels, bins)));
  CHECK(test::first_difference(counts.to_host(), expected) == "");
}

}  // namespace

TEST_CASE("a table of even edges gives floats and halves their exact bins") {
  auto engine = test::random_engine(7);
  for (int round = 0; round < test::rounds(36); ++round) {
    const int bins = test::uniform(engine, 1, 100);
    // Edges that are floats, decimals, or too small for a table. Zero is often one of them, or very near one.
    const double units[] = {0.25, 0.01, 0.1, 1e-41, 3e20, 1e-25};
    const double unit = units[round % 6];
    const int first = test::uniform(engine, -bins - 3, 3);
    const double lo = first * unit;
    const double hi = (first + bins) * unit;
    const kerf::even_bins open(lo, hi, bins);
    const auto binner = round / 6 % 2 == 0 ? open.closed() : open;
    check_table_of_edges<float>(binner, lo, hi, round / 12 == 1);
    if (round % 6 == 1) check_table_of_edges<__nv_bfloat16>(binner, lo, hi, false);
    if (round % 6 < 3) check_table_of_edges<__half>(binner, lo, hi, round / 12 == 2);
  }
}

TEST_CASE("interleaved channels share one lookup table") {
  auto engine = test::random_engine(8);
  const kerf::even_bins tenths(0.1, 0.9, 8);
  const std::vector<float> edges = {0, 0.01F, 0.04F, 0.09F, 0.25F, 1};
  const device_vector<float> levels(edges);
  for (const auto& [channels, period] : {std::pair<size_t, size_t>{3, 4}, {31, 31}}) {
    check_channels(engine, channels, period, tenths, tenths);
    check_channels(engine, channels, period, kerf::edge_bins(levels), kerf::edge_bins(edges));
  }
}

TEST_CASE("even_bins is exact on zeros, round decimals and timestamps") {
  auto engine = test::random_engine(6);
  for (int round = 0; round < test::rounds(24); ++round) {
    const int first = test::uniform(engine, -400, 100);
    const int bins = round % 4 == 0 && first < 0 ? -2 * first : test::uniform(engine, 1, 3000);
    const auto decimal = [&](int i) { return (first + i) / 100.0; };
    const auto stamp = [&](int i) {
      return (1'700'000'000LL + first + (i * (round % 2 == 0 ? 1 : 60))) * 1'000'000'000;
    };
    check_round_numbers<float>(engine, bins, round % 3 == 0, decimal);
    check_round_numbers<double>(engine, bins, round % 3 == 0, decimal);
    check_round_numbers<long long>(engine, bins, round % 3 == 0, stamp);
  }
}

TEST_CASE("samples at and beside edges of any spacing are in the bins that bisection gives") {
  auto engine = test::random_engine(1);
  for (int round = 0; round < test::rounds(12); ++round) {
    const auto bins = test::uniform<size_t>(engine, 1, round % 5 == 0 ? 3 : 600);
    check_edges<float, float>(engine, round, bins);
    check_edges<double, long long>(engine, round, bins, round % 4 < 2);
  }
}

TEST_CASE("each slice of the bins searches its own edges") {
  const test::scoped_shared_memory small(4);
  auto engine = test::random_engine(2);
  const size_t fit = test::bins_to_fill(1, 10);  // a cell, an edge, and half an entry of the table
  for (int round = 0; round < test::rounds(8); ++round) {
    check_edges<float, float>(engine, round, test::uniform(engine, fit, 3 * fit));
  }
}

TEST_CASE("a batch with no room for its edges, or for their table, gives the same bins") {
  const test::scoped_shared_memory small(8);
  auto engine = test::random_engine(5);
  for (int round = 0; round < test::rounds(6); ++round) {
    check_edges<double, long long>(engine, round, test::bins_to_fill(round % 2 == 0 ? 0.6 : 0.98, 4), true);
  }
}

TEST_SUITE("races") {
  TEST_CASE("building the lookup table has no race") {
    auto engine = test::random_engine(4);
    check_edges<float, float>(engine, 0, 100);
  }
}
