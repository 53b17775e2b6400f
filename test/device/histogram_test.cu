#include <algorithm>
#include <cmath>
#include <kerf/device/histogram.cuh>
#include <limits>
#include <numeric>

#include "histogram_sizes.cuh"
#include "support/images.cuh"
#include "support/support.cuh"

namespace {

using cuda::std::span;
using test::device_vector;
using counts_of = std::vector<unsigned>;

/// For a few samples: counted in shared memory, and by global atomics.
constexpr int few_and_many_bins[] = {3, test::many_bins};

/// `first`, followed by zeros.
counts_of padded(counts_of first, size_t bins) {
  first.resize(bins);
  return first;
}

/// Where an image's elements lie in an allocation that ends with the last of them.
struct geometry {
  size_t offset, rows, cols, row_stride, col_stride;

  [[nodiscard]] test::placing place() const { return {offset, row_stride, col_stride}; }
  [[nodiscard]] size_t index(size_t y, size_t x) const { return place().index(y, x); }
  [[nodiscard]] size_t extent() const { return index(rows - 1, cols - 1) + 1; }

  template <class T>
  [[nodiscard]] auto view(T* data) const {
    return place().view(data, rows, cols);
  }
};

/// By `kind`: row after row, pitched, transposed or interleaved, or one channel of a pitched image.
geometry random_geometry(std::mt19937_64& engine, size_t rows, size_t cols, int kind) {
  const auto offset = test::uniform<size_t>(engine, 0, 16);
  const auto gap = test::uniform<size_t>(engine, 0, 2);
  if (kind % 4 == 0) return {offset, rows, cols, cols, 1};
  if (kind % 4 == 1) return {offset, rows, cols, cols + gap + 1, 1};
  if (kind % 4 == 2) return {offset, rows, cols, 1, rows + gap};
  return {offset, rows, cols, (3 * cols) + gap, 3};
}

/// Bins from a little below 0 to a little past the last. By `kind`: uniform, skewed, sorted or constant.
template <class T>
std::vector<T> random_bins(std::mt19937_64& engine, size_t size, int bins, int kind) {
  std::vector<T> values(size);
  for (size_t i = 0; i < size; ++i) {
    const double unit = test::uniform(engine, 0.0, 1.0);
    const double places[] = {unit, std::pow(unit, 8) + 0.02, static_cast<double>(i) / static_cast<double>(size), 0.5};
    values[i] = static_cast<T>(static_cast<int>(std::floor((places[kind % 4] * 1.04 - 0.02) * bins)));
  }
  return values;
}

template <class T>
counts_of serial_counts(const std::vector<T>& values, const geometry& where, int bins) {
  counts_of counts(static_cast<size_t>(bins));
  for (size_t i = 0; i < where.rows * where.cols; ++i) {
    const long long bin = +values[where.index(i / where.cols, i % where.cols)];
    if (bin >= 0 && bin < bins) ++counts[static_cast<size_t>(bin)];
  }
  return counts;
}

template <class T, class Binner>
counts_of binned(const std::vector<T>& values, Binner binner) {
  const device_vector<T> samples(values);
  device_vector<unsigned> counts(binner.size());
  test::run(kerf::device::histogram(samples, binner, counts));
  return counts.to_host();
}

/// Counts random samples in a random geometry, and compares with a serial count.
template <class T>
void check_random(std::mt19937_64& engine, size_t size, int bins) {
  const auto rows = test::uniform<size_t>(engine, 1, engine() % 2 == 0 ? 3 : 200);
  const geometry where = random_geometry(engine, rows, (size / rows) + 1, test::uniform(engine, 0, 3));
  const auto values = random_bins<T>(engine, where.extent(), bins, test::uniform(engine, 0, 3));
  const device_vector<T> samples(values);
  device_vector<unsigned> counts(static_cast<size_t>(bins));
  CAPTURE(bins);
  CAPTURE(size);
  test::run(kerf::device::histogram(where.view(samples.data()), counts));
  CHECK(test::first_difference(counts.to_host(), serial_counts(values, where, bins)) == "");
}

template <class T>
void check_rows(std::mt19937_64& engine, const geometry& where, int bins) {
  const auto values = random_bins<T>(engine, where.extent(), bins, 0);
  const geometry out = random_geometry(engine, where.rows, static_cast<size_t>(bins), test::uniform(engine, 0, 3));
  const device_vector<T> samples(values);
  device_vector<unsigned> counts(out.extent());
  auto expected = counts.to_host();  // what lies between the counts stays as it is
  for (size_t y = 0; y < where.rows; ++y) {
    const auto row = serial_counts(values, {where.index(y, 0), 1, where.cols, 0, where.col_stride}, bins);
    for (size_t bin = 0; bin < row.size(); ++bin) expected[out.index(y, bin)] = row[bin];
  }
  test::run(kerf::device::histogram_rows(where.view(samples.data()), out.view(counts.data())));
  CHECK(test::first_difference(counts.to_host(), expected) == "");
}

/// `encode` gives what a weight adds, and `option` makes the weights option. Every sum is exact in any order.
template <class Weight, class Count, class Encode, class Option>
void check_weighted(std::mt19937_64& engine, int round, Encode encode, Option option) {
  // By turns: global atomics, two slices, and one.
  const test::scoped_shared_memory small(32);
  const int bins = round % 3 == 2 ? test::uniform(engine, 1, 3000) : test::bins_to_fill(1.1, sizeof(Count));
  const auto rows = test::uniform<size_t>(engine, 1, 4);
  const auto cols = test::uniform<size_t>(engine, 1, 1000) + (round % 3 == 1 ? bins / rows : 0);
  const geometry where = random_geometry(engine, rows, cols, round);
  const geometry beside = round % 5 < 3 ? where : random_geometry(engine, rows, cols, test::uniform(engine, 0, 3));
  const auto ids = random_bins<int>(engine, where.extent(), bins, round / 2);
  std::vector<Weight> values(beside.extent());
  for (Weight& value : values) value = static_cast<Weight>(test::uniform(engine, -1000, 1000)) / 8;
  std::vector<Count> expected(static_cast<size_t>(bins));
  for (size_t i = 0; i < rows * cols; ++i) {
    const auto bin = static_cast<size_t>(ids[where.index(i / cols, i % cols)]);
    if (bin < expected.size()) expected[bin] += encode(values[beside.index(i / cols, i % cols)]);
  }
  const device_vector<int> samples(ids);
  const device_vector<Weight> weights(values);
  device_vector<Count> counts(expected.size());
  CAPTURE(round);
  test::run(kerf::device::histogram(where.view(samples.data()), counts, option(beside.view(weights.data()))));
  CHECK(test::first_difference(counts.to_host(), expected) == "");
}

template <class Weight, class Count>
void check_plain_weights(std::mt19937_64& engine, int round) {
  check_weighted<Weight, Count>(
      engine, round, [](Weight weight) { return weight; }, [](auto image) { return kerf::weights(image); });
}

}  // namespace

TEST_CASE("samples at and beyond the edges are counted where exact arithmetic puts them") {
  constexpr float infinity = std::numeric_limits<float>::infinity();
  CHECK(binned<float>({41}, kerf::even_bins(0, 164, 4)) == counts_of{0, 1, 0, 0});
  CHECK(binned<int>({0, 1, 2, 3, 4, 5, 6, 7, 8, 9}, kerf::even_bins(0, 10, 4)) == counts_of{3, 2, 3, 2});
  constexpr int far = 2'000'000'000;
  CHECK(binned<int>({-far, -1, 0, far - 1}, kerf::even_bins(-far, far, 4)) == counts_of{1, 1, 1, 1});
  CHECK(binned<float>({std::nanf(""), infinity, -infinity, -0.0F, 0.5F, 1.5F, -0.25F}, kerf::even_bins(0, 2, 2)) ==
        counts_of{2, 1});
  CHECK(binned<int>({0, 1, 2, 3, 4}, kerf::even_bins(0, 4, 4)) == counts_of{1, 1, 1, 1});
  CHECK(binned<int>({0, 1, 2, 3, 4}, kerf::even_bins(0, 4, 4).closed()) == counts_of{1, 1, 1, 2});
  const device_vector<float> edges{-2, -0.5F, 3};
  CHECK(binned<signed char>({-128, -2, -1, 0, 3, 4}, kerf::edge_bins(edges).closed()) == counts_of{2, 2});
}

TEST_CASE("a region of a pitched image is counted alone") {
  std::vector<unsigned char> values(4 * 17);
  for (size_t i = 0; i < values.size(); ++i) values[i] = static_cast<unsigned char>((16 * (i / 17)) + (i % 17));
  const device_vector<unsigned char> pixels(values);
  device_vector<unsigned> counts(3);
  test::run(kerf::device::histogram(kerf::image(pixels.data() + 17 + 5, 2, 3, 17), kerf::even_bins(0, 48, 3), counts));
  CHECK(counts.to_host() == counts_of{0, 3, 3});
}

TEST_CASE("65,536 bins each get their one sample") {
  std::vector<int> values(1 << 16);
  std::iota(values.begin(), values.end(), 0);
  const device_vector<int> samples(values);
  device_vector<unsigned> counts(values.size());
  test::run(kerf::device::histogram(samples, counts));
  CHECK(test::first_difference(counts.to_host(), counts_of(values.size(), 1)) == "");
}

TEST_CASE("bytes of any geometry equal a serial count") {
  auto engine = test::random_engine(1);
  for (int round = 0; round < test::rounds(12); ++round) {
    const auto size = test::uniform<size_t>(engine, 0, test::on_gpu ? 3'000'000 : 40'000) >> (round % 3 * 5);
    check_random<unsigned char>(engine, size, round % 2 == 0 ? 256 : test::uniform(engine, 1, 400));
  }
}

TEST_CASE("one slice of the bins, several, and global atomics each equal a serial count") {
  const test::scoped_shared_memory small(32);
  auto engine = test::random_engine(2);
  for (int round = 0; round < test::rounds(test::on_gpu ? 36 : 9); ++round) {
    const int most = test::bins_to_fill(4, sizeof(unsigned));
    const int bins = round % 3 == 0 ? test::uniform(engine, 1, 300) : test::uniform(engine, most / 4, most);
    const auto size = test::uniform<size_t>(engine, 0, most / 5) >> (round % 5 == 0 ? 8 : 0);
    check_random<int>(engine, size + (round % 3 == 1 ? (test::on_gpu ? 5 : 1) * bins : 0), bins);
  }
}

TEST_CASE("a partition of an image equals a serial count") {
  const test::scoped_small_card small;
  auto engine = test::random_engine(11);
  for (int round = 0; round < test::rounds(test::on_gpu ? 4 : 2); ++round) {
    check_random<int>(engine, test::partitioned_samples, test::partitioned_bins + test::uniform(engine, 0, 9000));
  }
}

TEST_CASE("ranges of any address and length equal a serial count") {
  auto engine = test::random_engine(9);
  for (int round = 0; round < test::rounds(16); ++round) {
    const auto offset = static_cast<size_t>(round % 16);
    const size_t size = 1 + (test::uniform<size_t>(engine, 0, test::on_gpu ? 2'000'000 : 35'000) >> (round % 3 * 6));
    const auto check_as = [&](auto type, int bins) {
      const auto values = random_bins<decltype(type)>(engine, offset + size, bins, round / 4);
      const device_vector<decltype(type)> samples(values);
      device_vector<unsigned> counts(static_cast<size_t>(bins));
      test::run(kerf::device::histogram(samples.span().subspan(offset), counts));
      CHECK(test::first_difference(counts.to_host(), serial_counts(values, {offset, 1, size, 0, 1}, bins)) == "");
    };
    CAPTURE(round);
    check_as(static_cast<unsigned char>(0), 256);
    check_as(0, round % 4 == 3 ? test::many_bins : test::uniform(engine, 1, 20'000));
  }
}

TEST_CASE("each row gets its own histogram") {
  auto engine = test::random_engine(3);
  for (int round = 0; round < test::rounds(12); ++round) {
    // By turns: global atomics, batches, and a block or more for each row.
    const auto rows = test::uniform<size_t>(engine, 1, round % 3 != 1 ? 3 : test::on_gpu ? 300 : 12);
    const size_t cols = test::uniform<size_t>(engine, 1, 900) + (round % 3 == 2 ? 4096 : 0);
    const geometry where = random_geometry(engine, rows, cols, round);
    CAPTURE(round);
    check_rows<int>(engine, where, round % 3 == 0 ? test::many_bins : test::uniform(engine, 1, 1200));
  }
}

TEST_CASE("the channels of interleaved pixels get their own histograms") {
  auto engine = test::random_engine(4);
  const size_t pixels = test::on_gpu ? 500'000 : 12'000;
  for (const auto& [channels, period] : {std::pair<size_t, size_t>{3, 3}, {3, 4}, {4, 4}, {2, 7}}) {
    const auto offset = test::uniform<size_t>(engine, 0, 16);
    check_rows<unsigned char>(engine, {offset, channels, pixels + offset, 1, period}, 256);
    check_rows<int>(engine, {offset, channels, (pixels / 4) + offset, 1, period}, 100);
  }
}

TEST_CASE("more channels than a warp has lanes are read at once") {
  const test::scoped_multiprocessors one_block(1);
  // That takes half a megabyte for each multiprocessor.
  constexpr size_t bytes = test::on_gpu ? 64 << 20 : 1 << 19;
  auto engine = test::random_engine(14);
  const auto pixels_of = [&](size_t channels, size_t sample_bytes) {
    const auto offset = test::uniform<size_t>(engine, 1, 16);
    return geometry{offset, channels, (bytes / sample_bytes / channels) + offset, 1, channels};
  };
  if (!test::on_gpu) check_rows<unsigned char>(engine, pixels_of(33, 1), 256);  // the serial count would take too long
  check_rows<int>(engine, pixels_of(test::on_gpu ? 151 : 200, sizeof(int)), 20);
}

TEST_CASE("integer, float, double and fixed-point weights equal a serial sum") {
  auto engine = test::random_engine(5);
  const kerf::fixed_point format(1e6);
  for (int round = 0; round < test::rounds(test::on_gpu ? 24 : 6); ++round) {
    check_plain_weights<short, long long>(engine, round);
    check_plain_weights<float, float>(engine, round);
    check_plain_weights<double, double>(engine, round);
    check_weighted<float, long long>(
        engine, round, [&](float weight) { return format.encode(weight); },
        [&](auto image) { return kerf::weights(image, format); });
  }
}

TEST_CASE("weights need not be aligned as their samples are") {
  auto engine = test::random_engine(10);
  const auto ids = test::random_values<int>(engine, 200, 0, 2);
  std::vector<float> values(ids.size() + 4);
  std::iota(values.begin(), values.end(), 0.0F);
  const device_vector<int> samples(ids);
  const device_vector<float> weights(values);
  for (size_t shift = 0; shift < 4; ++shift) {
    std::vector<float> expected(3);
    for (size_t i = 1; i < ids.size(); ++i) expected[static_cast<size_t>(ids[i])] += values[i - 1 + shift];
    device_vector<float> sums(3);
    test::run(
        kerf::device::histogram(samples.span().subspan(1), sums, kerf::weights(weights.span().subspan(shift, 199))));
    CHECK(sums.to_host() == expected);
  }
}

TEST_CASE("each row has its own weights") {
  const device_vector<int> ids{0, 1, 1, 1, 0, 2};
  const device_vector<float> weights{1, 2, 4, 8, 16, 32};
  device_vector<float> sums(4);
  test::run(kerf::device::histogram_rows(kerf::image(ids.data(), 2, 3), kerf::image(sums.data(), 2, 2),
                                         kerf::weights(kerf::image(weights.data(), 2, 3))));
  CHECK(sums.to_host() == std::vector<float>{1, 6, 16, 8});
}

TEST_CASE("keep_counts adds chunks up, and no samples clear the counts") {
  const device_vector<int> samples{0, 2, 2, 1, 2};
  for (const int bins : few_and_many_bins) {
    device_vector<unsigned> counts(bins);
    test::run(kerf::device::histogram(span<const int>(), counts));
    CHECK(test::first_difference(counts.to_host(), counts_of(bins)) == "");
    for (const auto chunk : {samples.span().first(2), samples.span().first(0), samples.span().last(3)}) {
      test::run(kerf::device::histogram(chunk, counts, kerf::keep_counts));
    }
    CHECK(test::first_difference(counts.to_host(), padded({1, 1, 3}, bins)) == "");
  }
}

TEST_CASE("scratch is none for few bins, and does not grow with the samples") {
  const auto scratch_for = [&](size_t samples, size_t bins) {
    size_t bytes = 1;
    const span<const int> no_samples(static_cast<const int*>(nullptr), samples);
    const span<unsigned> no_counts(static_cast<unsigned*>(nullptr), bins);
    test::run(kerf::device::histogram(no_samples, no_counts, kerf::workspace_size_to(bytes)));
    return bytes;
  };
  CHECK(scratch_for(1 << 28, 1 << 15) == 0);
  CHECK(scratch_for(1 << 28, 1 << 19) == scratch_for(size_t{10} << 28, 1 << 19));
  CHECK(scratch_for(1 << 28, 1 << 19) < 64 << 20);
}

TEST_CASE("a workspace of the size asked for is used, on the caller's stream") {
  const test::scoped_small_card small;
  const device_vector<int> ids(test::padded_for_partition({1, 0, 2, 2}));
  const auto samples = ids.span().subspan(1);
  const counts_of before(test::partitioned_bins, 7);
  device_vector<unsigned> counts(before);
  size_t bytes = 0;
  test::run(kerf::device::histogram(samples, counts, kerf::workspace_size_to(bytes)));
  device_vector<char> scratch(bytes + 1);
  CHECK_FALSE(kerf::device::histogram(samples, counts, kerf::workspace(scratch.span().last(bytes - 1))).ok());
  CHECK(test::first_difference(counts.to_host(), before) == "");
  cudaStream_t stream = nullptr;
  REQUIRE(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking) == cudaSuccess);
  test::run(
      kerf::device::histogram(samples, counts, kerf::workspace(scratch.span().last(bytes)), kerf::stream(stream)));
  CHECK(test::first_difference(counts.to_host(), padded({1, 0, 2}, counts.size())) == "");
  CHECK(cudaStreamDestroy(stream) == cudaSuccess);
}

TEST_CASE("bad input is refused with its cause, and the counts stay as they were") {
  using kerf::even_bins;
  using kerf::device::histogram;
  const device_vector<int> ids{0, 1, 2, 3};
  const device_vector<signed char> bytes{0};
  const device_vector<float> reals{0, 1, 2};
  device_vector<unsigned> counts{7, 7, 7, 7};
  device_vector<float> sums{7};
  device_vector<long long> units{7};
  const auto refused = [&](const kerf::status& status, const char* cause) {
    test::check_refused(status, cause);
    CHECK(counts.to_host() == counts_of{7, 7, 7, 7});
    CHECK(sums.to_host()[0] == 7);
    CHECK(units.to_host()[0] == 7);
  };
  refused(histogram(ids, even_bins(3, 3, 4), counts), "the interval from 3 to 3 is empty");
  refused(histogram(bytes, even_bins(0.0, std::nan(""), 4), counts), "NaN or infinite");
  refused(histogram(ids, even_bins(0, 4, 0), counts), "even_bins: no bins");
  refused(histogram(ids, even_bins(0, 4, -4), counts), "negative");
  refused(histogram(ids, counts.span().first(0)), "the counts: no bins");
  refused(histogram(ids, even_bins(0, 4, 3), counts), "the binner has 3 bins, and the counts have 4");
  refused(histogram(bytes, kerf::edge_bins(reals.span().first(1)), counts), "edge_bins: no bins");
  refused(histogram(bytes, kerf::edge_bins(span<const float>(static_cast<float*>(nullptr), 5)), counts), "the edges");
  refused(histogram(ids, sums, kerf::weights(reals)), "1 x 4 samples, and 1 x 3 weights");
  refused(histogram(ids.span().first(1), sums, kerf::weights(sums)), "the counts overlap the weights");
  refused(histogram(ids.span().first(3), units, kerf::weights(reals, kerf::fixed_point(-1))), "fixed_point");
  refused(histogram(span<const int>(reinterpret_cast<int*>(counts.data()) + 3, 1), counts), "overlap the samples");
  refused(histogram(kerf::image(ids.data(), 2, 2, 1), counts), "overlap at a pitch of 1");
  refused(histogram(kerf::image(ids.data(), -1, 2), counts), "negative");
  refused(histogram(span<const int>(reinterpret_cast<int*>(counts.data()) + 4, size_t{1} << 32), counts),
          "4294967296 samples could overflow the count type, which holds up to 4294967295");
  refused(kerf::device::histogram_rows(kerf::image(ids.data(), 4, 1), kerf::image(counts.data(), 2, 2)),
          "the samples have 4 rows, and the counts have 2");
}

TEST_SUITE("races") {
  TEST_CASE("no strategy has a race") {
    auto engine = test::random_engine(6);
    for (const int bins : {100, test::many_bins}) check_random<int>(engine, 300, bins);
    check_rows<int>(engine, {1, 3, 100, 1, 3}, 10);
    check_plain_weights<short, long long>(engine, 0);
  }
}

#ifdef __CUDACC__
TEST_CASE("a histogram can be captured in a graph") {
  const device_vector<int> ids(test::padded_for_partition({0, 2, 2}));
  cudaStream_t stream = nullptr;
  REQUIRE(cudaStreamCreate(&stream) == cudaSuccess);
  for (const int bins : {3, test::many_bins, test::partitioned_bins}) {
    const auto samples = ids.span().first(bins == test::partitioned_bins ? ids.size() : 3);
    device_vector<unsigned> counts(bins);
    test::replay_as_graph(stream, 2,
                          [&] { CHECK(kerf::device::histogram(samples, counts, kerf::stream(stream)).ok()); });
    CHECK(test::first_difference(counts.to_host(), padded({1, 0, 2}, bins)) == "");
  }
  CHECK(cudaStreamDestroy(stream) == cudaSuccess);
}

TEST_SUITE("large") {
  TEST_CASE("10,240,000 values in 1,024 bins equal a serial count") {
    auto engine = test::random_engine(7);
    const auto values = test::random_values<int>(engine, 10'240'000, 0, 1023);
    const device_vector<int> samples(values);
    device_vector<unsigned> counts(1024);
    test::run(kerf::device::histogram(samples, counts));
    CHECK(test::first_difference(counts.to_host(), serial_counts(values, {0, 1, values.size(), 0, 1}, 1024)) == "");
  }

  TEST_CASE("more than 2^32 samples fit 64-bit counts") {
    if (!test::has_free_memory(size_t{1} << 32)) return;
    device_vector<unsigned char> zeros((size_t{1} << 32) + 5);
    REQUIRE(cudaMemset(zeros.data(), 0, zeros.size()) == cudaSuccess);
    device_vector<unsigned long long> counts(2);
    test::run(kerf::device::histogram(zeros, counts));
    CHECK(counts.to_host() == std::vector<unsigned long long>{4'294'967'301, 0});
  }

  TEST_CASE("millions of bins equal a serial count") {
    auto engine = test::random_engine(8);
    check_random<int>(engine, 30'000'000, 1 << 22);
    check_random<int>(engine, 1'000'000, (1 << 26) + 1);
  }

  TEST_CASE("the most bins that are partitioned each get their samples") {
    if (!test::has_free_memory(size_t{1} << 30)) return;
    std::vector<int> values(1 << 26);
    for (size_t i = 0; i < values.size(); ++i) values[i] = static_cast<int>(i * 40'503 % values.size());
    const device_vector<int> samples(values);
    device_vector<unsigned> counts(values.size());
    test::run(kerf::device::histogram(samples, counts));
    CHECK(test::first_difference(counts.to_host(), counts_of(values.size(), 1)) == "");
  }
}
#endif
