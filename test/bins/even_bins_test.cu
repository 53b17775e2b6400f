// The build also compiles this file with --use_fast_math.
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <kerf/bins/edge_bins.cuh>
#include <kerf/bins/even_bins.cuh>
#include <kerf/block/block_histogram.cuh>
#include <kerf/device/launch.cuh>
#include <limits>

#include "support/support.cuh"

namespace {

using cuda::std::span;
using uint64 = unsigned long long;

// The reference holds every sample and bound without rounding.
using wide = long double;
static_assert(std::numeric_limits<wide>::digits >= 64);

template <class T>
wide widened(T x) {
  if constexpr (std::is_class_v<T>)
    return static_cast<float>(x);
  else
    return static_cast<wide>(x);
}

/// A sum of magnitudes in fixed point, with a place for every bit of every double. The top limb comes first.
class long_sum {
 public:
  void add(wide magnitude, unsigned factor) {
    int exponent = 0;
    const auto mantissa = static_cast<uint64>(std::ldexp(std::frexp(magnitude, &exponent), 64));
    const auto place = static_cast<size_t>(exponent + 1100);
    for (size_t part = 0; part < 4; ++part) {
      uint64 carry = (((mantissa >> (16 * part)) & 0xffff) * factor) << (place % 16);
      for (size_t limb = limbs_.size() - 1 - (place / 16) - part; carry != 0; --limb) {
        carry += limbs_[limb];
        limbs_[limb] = static_cast<unsigned short>(carry);
        carry >>= 16;
      }
    }
  }
  bool operator<(const long_sum& other) const { return limbs_ < other.limbs_; }

 private:
  std::array<unsigned short, 142> limbs_{};
};

/// Whether x * bins >= lo * (bins - edge) + hi * edge.
bool reaches_edge(wide x, wide lo, wide hi, int bins, int edge) {
  long_sum left;
  long_sum right;
  (x > 0 ? left : right).add(std::fabs(x), static_cast<unsigned>(bins));
  (lo > 0 ? right : left).add(std::fabs(lo), static_cast<unsigned>(bins - edge));
  (hi > 0 ? right : left).add(std::fabs(hi), static_cast<unsigned>(edge));
  return !(left < right);
}

bool is_right(int bin, wide x, wide lo, wide hi, int bins, bool closed) {
  if (closed && x == hi) return bin == bins - 1;
  if (std::isnan(x) || x < lo || x >= hi) return bin == -1;
  return bin >= 0 && bin < bins && reaches_edge(x, lo, hi, bins, bin) && !reaches_edge(x, lo, hi, bins, bin + 1);
}

/// The value whose bits are `steps` further: a neighbour, for integers and floats alike.
template <class T>
T stepped(T x, int steps) {
  uint64 bits = 0;
  std::memcpy(&bits, &x, sizeof x);
  return test::from_bits<T>(bits + static_cast<uint64>(steps));
}

template <class T>
T nearest(wide x) {
  using limits = std::numeric_limits<std::conditional_t<std::is_class_v<T>, float, T>>;
  const wide within = std::clamp<wide>(x, limits::lowest(), limits::max());
  if constexpr (std::is_class_v<T>)
    return T(static_cast<float>(within));
  else
    return static_cast<T>(within);
}

/// Bounds of every kind: any bits, the type's extremes, small whole numbers, short fractions, and decimals.
template <class T>
T random_bound(std::mt19937_64& engine, int kind) {
  const wide small = test::uniform(engine, -300, 300);
  if (kind == 0) return test::from_bits<T>(engine());
  if (kind == 1) return nearest<T>(small * 1e400L);
  if (kind == 2) return test::from_bits<T>(engine() % 1000);
  if (kind == 3) return nearest<T>(0);
  if (kind == 4) return nearest<T>(std::ldexp(small, test::uniform(engine, -9, 60)));
  return nearest<T>(kind == 5 ? small / 10 : small);
}

/// The bins are made in the kernel, as a user's may be.
template <class Sample, class Lo, class Hi>
__global__ void bin_each(span<const Sample> samples, Lo lo, Hi hi, int bins, bool closed, span<int> out) {
  const kerf::even_bins open(lo, hi, bins);
  const auto binner = closed ? open.closed() : open;
  for (size_t i = threadIdx.x; i < samples.size(); i += blockDim.x) out[i] = binner(samples[i]);
}

template <class Sample, class Binner>
__global__ void count_first_bins(span<const Sample> samples, Binner binner, span<unsigned> counts) {
  const kerf::block_histogram histogram(kerf::array<unsigned>(counts.size()).carve());
  histogram.add_range(samples, binner);
  histogram.flush_to(counts);
}

/// A histogram bins the samples of a vector together, by other code. So each sample is counted beside itself, and
/// beside its neighbours. Of very many bins, only the first are counted.
template <class Sample, class Binner>
void check_in_vectors(const std::vector<Sample>& samples, const Binner& binner, const std::vector<int>& bins) {
  constexpr size_t in_vector = 16 / sizeof(Sample);
  std::vector<unsigned> expected(std::min<size_t>(binner.size() + 1, 4097));
  std::vector<Sample> repeated;
  for (const size_t step : {0, 1}) {
    for (size_t i = 0; i < samples.size() * in_vector; ++i) {
      const size_t at = ((i / in_vector) + (step * (i % in_vector))) % samples.size();
      repeated.push_back(samples[at]);
      if (static_cast<size_t>(bins[at]) < expected.size()) ++expected[bins[at]];
    }
  }
  test::device_vector<unsigned> counts{std::vector<unsigned>(expected.size())};
  test::run(kerf::launch(count_first_bins<Sample, Binner>, 1, test::on_gpu ? 32 : 1,
                         kerf::array<unsigned>(expected.size()), nullptr, test::device_vector<Sample>(repeated), binner,
                         counts));
  REQUIRE(test::first_difference(counts.to_host(), expected) == "");
}

template <class Sample, class Lo, class Hi>
void check_interval(std::mt19937_64& engine, Lo lo, Hi hi, int bins, bool closed) {
  const wide from = widened(lo);
  const wide to = widened(hi);
  const kerf::even_bins open(lo, hi, bins);
  const bool valid = std::isfinite(from) && std::isfinite(to) && from < to;
  REQUIRE(open.valid() == valid);

  std::vector<Sample> samples = {nearest<Sample>(-0.0L), stepped(nearest<Sample>(-0.0L), 1),
                                 test::from_bits<Sample>(~0ULL), stepped(nearest<Sample>(1e400L), 1),
                                 test::from_bits<Sample>(engine())};
  const int edge_at_zero = valid ? static_cast<int>(std::clamp<wide>(-from / (to - from) * bins + 0.5L, 0, bins)) : 0;
  for (const int edge : {0, bins, edge_at_zero, test::uniform(engine, 0, bins), test::uniform(engine, 0, bins)}) {
    const auto at = [&](wide place) { return nearest<Sample>(valid ? from + ((to - from) * place / bins) : 0); };
    for (int steps = -2; steps <= 2; ++steps) samples.push_back(stepped(at(edge), steps));
    samples.push_back(at(edge + test::uniform<wide>(engine, -2, 2)));
  }

  std::vector<int> on_host;
  for (const Sample x : samples) {
    on_host.push_back((closed ? open.closed() : open)(x));
    if (valid ? is_right(on_host.back(), widened(x), from, to, bins, closed) : on_host.back() == -1) continue;
    char text[200];
    std::snprintf(text, sizeof text, "%La in %La to %La, %d bins, closed %d", widened(x), from, to, bins, closed);
    FAIL(std::string(text), " gave bin ", on_host.back());
  }
  const test::device_vector<Sample> device_samples(samples);
  test::device_vector<int> out(samples.size());
  test::run(kerf::launch(bin_each<Sample, Lo, Hi>, 1, test::on_gpu ? 32 : 1, kerf::layout(), nullptr, device_samples,
                         lo, hi, bins, closed, out));
  CAPTURE(from);
  CAPTURE(to);
  CAPTURE(bins);
  REQUIRE(test::first_difference(out.to_host(), on_host) == "");
  if (valid) check_in_vectors(samples, closed ? open.closed() : open, on_host);
}

template <class Sample, class Lo = Sample, class Hi = Lo>
void check_types(unsigned seed) {
  auto engine = test::random_engine(seed);
  for (int round = 0; round < test::rounds(147); ++round) {
    const auto lo = random_bound<Lo>(engine, round % 7);
    auto hi = random_bound<Hi>(engine, round / 7 % 7);
    if (round % 5 == 0 && std::isfinite(widened(lo))) {
      hi = stepped(nearest<Hi>(widened(lo)), test::uniform(engine, -1, 1) * (1 << test::uniform(engine, 0, 30)));
    }
    const auto most = static_cast<int>((1U << test::uniform(engine, 1, round % 4 == 0 ? 31 : 12)) - 1);
    const int bins = round % 3 == 0 ? (most / 2) + 1 : test::uniform(engine, most / 2 + 1, most);
    check_interval<Sample>(engine, lo, hi, bins, round % 2 == 0);
    if constexpr (std::is_same_v<Lo, Hi>) check_interval<Sample>(engine, hi, lo, bins, round % 2 == 0);
  }
}

__global__ void bin_by_edges(span<const float> edges, float x, int* bin) { *bin = kerf::edge_bins(edges)(x); }

}  // namespace

// It is here because this file is also built with --use_fast_math.
TEST_CASE("edge_bins tells a subnormal from zero") {
  const test::device_vector<float> edges{-1, 0, 1};
  test::device_vector<int> bin(1);
  test::run(kerf::launch(bin_by_edges, 1, 1, kerf::layout(), nullptr, edges, -1e-40F, bin.data()));
  CHECK(bin.to_host()[0] == 0);
}

TEST_CASE("even_bins agrees with exact arithmetic at and beside the edges, for integers") {
  check_types<signed char>(1);
  check_types<unsigned short, int>(2);
  check_types<int>(3);
  check_types<unsigned, int, long long>(4);
  check_types<long long>(5);
  check_types<uint64, long long, uint64>(6);
}

TEST_CASE("even_bins agrees with exact arithmetic at and beside the edges, for floats") {
  check_types<float>(7);
  check_types<double>(8);
  check_types<float, double>(9);
  check_types<__half>(10);
  check_types<__nv_bfloat16, float>(11);
}

TEST_CASE("even_bins agrees with exact arithmetic where integers and floats mix") {
  check_types<unsigned char, float>(12);
  check_types<long long, double>(13);
  check_types<double, uint64>(14);
  check_types<float, int, double>(15);
}

TEST_CASE("a sample on an edge is in the bin above, though a rounded scale would say otherwise") {
  CHECK(kerf::even_bins(0.0F, 164.0F, 4)(41.0F) == 1);
  CHECK(kerf::even_bins(0, 1LL << 32, 1000)(0xffffffffU) == 999);
  CHECK(kerf::even_bins(0, 1LL << 32, 1000).closed()(1LL << 32) == 999);
  CHECK(kerf::even_bins(0, 1, 1 << 30)(std::nanf("")) == -1);
  // The double 0.3 is a little under three tenths.
  CHECK(kerf::even_bins(0, 1, 10)(0.3) == 2);
}

TEST_CASE("even_bins with no bins, or too many, is not valid and takes no sample") {
  for (const long long bins : {0LL, -1LL, 1LL << 31, (1LL << 32) + 4}) {
    const kerf::even_bins binner(0, 8, bins);
    CHECK_FALSE(binner.valid());
    CHECK(binner(0) == -1);
    CHECK(binner.closed()(8.0F) == -1);
  }
  CHECK(kerf::even_bins(0, 8, 0x7fffffff).size() == 0x7fffffff);
}
