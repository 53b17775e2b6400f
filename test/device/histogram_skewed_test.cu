// Histograms whose samples crowd into few bins. The weights are whole numbers, so every sum is exact in any order.
#include <algorithm>
#include <kerf/device/histogram.cuh>

#include "histogram_sizes.cuh"
#include "support/skewed_ids.cuh"
#include "support/support.cuh"

namespace {

using cuda::std::span;
using test::device_vector;

template <class Count>
std::vector<Count> serial_sums(const std::vector<int>& ids, const std::vector<int>& weights, int bins, size_t step) {
  std::vector<Count> sums(static_cast<size_t>(bins));
  for (size_t i = 0; i < ids.size(); i += step) {
    if (ids[i] >= 0 && ids[i] < bins) sums[static_cast<size_t>(ids[i])] += static_cast<Count>(weights[i]);
  }
  return sums;
}

/// With a `step` of 1 the samples are loaded in vectors, and otherwise one by one.
template <class Count>
void check_sums(std::mt19937_64& engine, const std::vector<int>& ids, size_t step, int bins) {
  const test::scoped_multiprocessors one_region(1);
  const test::scoped_shared_memory small(30);
  const size_t size = ids.size() / step;
  const auto values = test::random_values<int>(engine, ids.size(), -9, 9);
  const device_vector<int> samples(ids);
  const device_vector<int> weights(values);
  device_vector<Count> sums(static_cast<size_t>(bins));
  const auto view = [&](const int* first) { return kerf::image(first, 1, size, size * step, step); };
  CAPTURE(bins);
  test::run(kerf::device::histogram(view(samples.data()), sums, kerf::weights(view(weights.data()))));
  CHECK(test::first_difference(sums.to_host(), serial_sums<Count>(ids, values, bins, step)) == "");
}

/// Each warp sums its own part of the samples.
__global__ void sum_in_warps(span<const int> ids, span<const int> weights, span<float> sums) {
  const auto warp = static_cast<size_t>(kerf::thread_rank() / 32);
  const size_t bins = sums.size() / 2;
  const size_t size = ids.size() / 2;
  const auto cells = kerf::array<float>(sums.size()).carve();
  const kerf::block_histogram histogram(kerf::this_warp(), cells.subspan(warp * bins, bins));
  histogram.add_range(ids.subspan(warp * size, size), kerf::weights(weights.subspan(warp * size, size)));
  histogram.flush_to(sums.first(bins));
}

__global__ void count_bytes_in_floats(span<const unsigned char> bytes, span<float> counts) {
  const kerf::block_histogram histogram(kerf::array<float>(256).carve());
  histogram.add_range(bytes);
  histogram.flush_to(counts);
}

}  // namespace

TEST_CASE("hot bins get their float weights, also in slices") {
  auto engine = test::random_engine(1);
  for (int round = 0; round < test::rounds(test::on_gpu ? 20 : 5); ++round) {
    const int sliced = test::on_gpu ? test::bins_to_fill(1, sizeof(float)) : 7500;
    const int bins = round % 2 == 0 ? test::uniform(engine, 1000, 4500) : sliced + test::uniform(engine, 0, 1500);
    const auto ids = test::skewed_ids(engine, test::on_gpu ? 3'000'000 : 17'000, bins, round);
    CAPTURE(round);
    check_sums<float>(engine, ids, 1, bins);
  }
}

TEST_CASE("a block that finds more hot bins than it has copies for loses no weight") {
  auto engine = test::random_engine(5);
  auto ids = test::random_values<int>(engine, 17'000, 0, 1999);
  // A block's threads look for hot bins at steps of the golden ratio. Four neighbouring threads find the same id.
  constexpr unsigned golden_step = 0x9e3779b9U;
  for (unsigned thread = 0; thread < 1024; ++thread) {
    ids[(size_t{thread * golden_step} * ids.size()) >> 32] = static_cast<int>(thread / 4);
  }
  check_sums<float>(engine, ids, 1, 2000);
}

TEST_CASE("weights that a warp sums first reach their bins") {
  auto engine = test::random_engine(2);
  for (int round = 0; round < test::rounds(10); ++round) {
    const auto size = test::uniform<size_t>(engine, 2100, test::on_gpu ? 900'000 : 3000);
    const auto step = 1 + static_cast<size_t>(round % 2);
    const int bins = test::uniform(engine, 9, 900);
    const int in_global = test::many_bins + static_cast<int>(size);
    CAPTURE(round);
    check_sums<long long>(engine, test::skewed_ids(engine, size * step, bins, round), step,
                          round % 4 < 2 ? in_global : bins);
  }
}

TEST_CASE("a whole and a partial warp each sum crowded weights in their own histogram") {
  auto engine = test::random_engine(3);
  for (int kind = 0; kind < test::crowd_kinds; ++kind) {
    const auto ids = test::skewed_ids(engine, 1402, 9, kind);
    const auto values = test::random_values<int>(engine, ids.size(), -9, 9);
    const device_vector<int> samples(ids);
    const device_vector<int> weights(values);
    device_vector<float> sums(std::vector<float>(18));
    test::run(kerf::launch(sum_in_warps, 1, dim3(15, 3), kerf::array<float>(18), nullptr, samples, weights, sums));
    auto expected = serial_sums<float>(ids, values, 9, 1);
    expected.resize(18);
    CHECK(test::first_difference(sums.to_host(), expected) == "");
  }
}

TEST_CASE("tiles of ids that lie close together are counted beside those that are sorted") {
  const test::scoped_small_card small;
  auto engine = test::random_engine(6);
  constexpr int bins = test::partitioned_bins;
  constexpr size_t tile_size = 16 << 10;
  std::vector<int> ids;
  // A tile each: too wide for the cells, in one set of them, in several, too wide, in no bin, and at the last bins.
  for (const auto& [low, high] :
       {std::pair{0, bins}, {5, 8196}, {70'000, 78'192}, {0, bins}, {-9, -1}, {bins - 20'000, bins + 9}}) {
    const auto tile = test::random_values<int>(engine, tile_size - 2, low, high);
    ids.insert(ids.end(), tile.begin(), tile.end());
    ids.insert(ids.end(), {low, high});
  }
  // The emulator's small card has rounds of 50 tiles. In the second, the narrow tiles come where sorted ones have
  // left their buckets in the scratch.
  const std::vector<int> tiles = ids;
  ids.resize(48 * tile_size, -1);
  ids.insert(ids.end(), tiles.begin(), tiles.end());
  ids.resize(std::max(ids.size(), test::partitioned_samples), -1);
  const device_vector<int> samples(ids);
  device_vector<unsigned long long> counts(bins);
  test::run(kerf::device::histogram(samples, counts));
  const auto expected = serial_sums<unsigned long long>(ids, std::vector<int>(ids.size(), 1), bins, 1);
  CHECK(test::first_difference(counts.to_host(), expected) == "");
}

TEST_CASE("a block counts equal bytes in float cells") {
  const device_vector<unsigned char> bytes(std::vector<unsigned char>(1000, 7));
  std::vector<float> expected(256);
  device_vector<float> counts(expected);
  test::run(kerf::launch(count_bytes_in_floats, 1, 40, kerf::array<float>(256), nullptr, bytes, counts));
  expected[7] = 1000;
  CHECK(test::first_difference(counts.to_host(), expected) == "");
}

TEST_SUITE("races") {
  TEST_CASE("sorting a tile, and counting a narrow one in two turns, have no race") {
    const test::scoped_small_card small;
    auto engine = test::random_engine(7);
    auto ids = test::padded_for_partition(test::random_values<int>(engine, 2000, 50'000, 60'000));
    for (size_t i = 0; i < 300; ++i) ids[20'000 + i] = test::uniform(engine, 0, 60'000);
    const device_vector<int> samples(ids);
    device_vector<unsigned> counts(test::partitioned_bins);
    test::run(kerf::device::histogram(samples, counts));
    const auto expected = serial_sums<unsigned>(ids, std::vector<int>(ids.size(), 1), test::partitioned_bins, 1);
    CHECK(test::first_difference(counts.to_host(), expected) == "");
  }

  TEST_CASE("finding and folding hot bins has no race") {
    auto engine = test::random_engine(4);
    check_sums<float>(engine, test::skewed_ids(engine, 16'400, 2000, 0), 1, 2000);
  }
}
