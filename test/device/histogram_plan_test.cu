// The planners of the device-wide histogram, at sizes that are too large to run in a test.
#include <kerf/histogram/device_first_fetch.cuh>

#include "histogram_sizes.cuh"
#include "support/support.cuh"

namespace {

using kerf::detail::choose_strategy;
using kerf::detail::device_limits;
using kerf::detail::histogram_shape;
using kerf::detail::histogram_strategy;

constexpr device_limits h100 = {132, 227 << 10};
constexpr device_limits t4 = {40, 64 << 10};
constexpr device_limits tiny = {1, 64 << 10};  // test::scoped_small_card on the emulator

histogram_shape range_of_ints(size_t samples, size_t bins) {
  histogram_shape shape;
  shape.cols = samples;
  shape.bins = bins;
  return shape;
}

histogram_shape rows_of_ints(size_t rows, size_t cols, size_t bins) {
  histogram_shape shape = range_of_ints(cols, bins);
  shape.rows = rows;
  shape.by_rows = true;
  return shape;
}

size_t up_to_bits(std::mt19937_64& engine, int bits) {
  return test::uniform<size_t>(engine, 1, size_t{1} << test::uniform(engine, 0, bits));
}

}  // namespace

TEST_CASE("only a large unweighted histogram with many bins is partitioned, and so needs scratch") {
  const auto partitions = [](const histogram_shape& shape, const device_limits& device) {
    return choose_strategy(shape, device) == histogram_strategy::partition;
  };
  CHECK(partitions(range_of_ints(1 << 21, 1 << 20), h100));
  CHECK_FALSE(partitions(range_of_ints((1 << 21) - 1, 1 << 20), h100));
  CHECK_FALSE(partitions(range_of_ints(1 << 28, 1 << 18), h100));
  CHECK_FALSE(partitions(rows_of_ints(2, 1 << 28, 1 << 20), h100));
  CHECK(partitions(range_of_ints(1 << 28, 1 << 26), h100));
  CHECK_FALSE(partitions(range_of_ints(1 << 28, (1 << 26) + 1), h100));
  CHECK(partitions(range_of_ints(1 << 28, 1 << 24), t4));
  CHECK_FALSE(partitions(range_of_ints(1 << 28, (1 << 24) + 1), t4));
  histogram_shape weighted = range_of_ints(1 << 28, 1 << 20);
  weighted.weighted = true;
  CHECK_FALSE(partitions(weighted, h100));
}

TEST_CASE("the sizes that the other tests use reach each strategy, on a large card and a small one") {
  for (const device_limits& device : {h100, t4}) {
    CHECK(choose_strategy(range_of_ints(test::many_bins - 1, test::many_bins), device) == histogram_strategy::global);
    CHECK(choose_strategy(range_of_ints(5 * test::many_bins, test::many_bins), device) == histogram_strategy::shared);
    CHECK(choose_strategy(rows_of_ints(2, 4096, 2), device) == histogram_strategy::batches);
  }
  const histogram_shape large = range_of_ints(test::partitioned_samples, test::partitioned_bins);
  CHECK(choose_strategy(large, test::on_gpu ? h100 : tiny) == histogram_strategy::partition);
}

TEST_CASE("a partition's rounds are shorter only on a very small card") {
  const histogram_shape shape = range_of_ints(1 << 28, 1 << 20);
  CHECK(kerf::detail::plan_partition(shape, t4).round_tiles == kerf::detail::plan_partition(shape, h100).round_tiles);
  CHECK(kerf::detail::plan_partition(shape, tiny).round_tiles == 50);
}

TEST_CASE("more channels than a warp has lanes are read together only in a large image") {
  const auto strategy_for = [](size_t bytes, const device_limits& device) {
    histogram_shape shape = rows_of_ints(128, bytes / 128 / sizeof(int), 20);
    shape.column_major = true;
    shape.pixel_stride = shape.rows;
    return choose_strategy(shape, device);
  };
  CHECK(strategy_for(64 << 20, h100) == histogram_strategy::channels);
  CHECK(strategy_for(63 << 20, h100) == histogram_strategy::batches);
  CHECK(strategy_for(1 << 19, tiny) == histogram_strategy::channels);
}

TEST_CASE("short rows and columns go in batches, and interleaved channels are read once") {
  CHECK(choose_strategy(rows_of_ints(1000, 4096, 256), h100) == histogram_strategy::batches);
  histogram_shape shape = rows_of_ints(3, 1 << 20, 256);
  CHECK(choose_strategy(shape, h100) == histogram_strategy::shared);
  shape.column_major = true;
  CHECK(choose_strategy(shape, h100) == histogram_strategy::batches);
  shape.pixel_stride = 4;
  CHECK(choose_strategy(shape, h100) == histogram_strategy::channels);
}

TEST_CASE("a plan covers every bin, fits in shared memory, and lets no 32-bit cell overflow") {
  auto engine = test::random_engine(1);
  for (int round = 0; round < test::rounds(2000); ++round) {
    const device_limits device = round % 2 == 0 ? h100 : t4;
    histogram_shape shape = rows_of_ints(up_to_bits(engine, 12), up_to_bits(engine, 34), up_to_bits(engine, 18));
    shape.by_rows = engine() % 2 == 0;
    shape.column_major = engine() % 2 == 0;
    shape.weighted = engine() % 2 == 0;
    shape.floating_cells = shape.weighted && engine() % 2 == 0;
    shape.cell_bytes = shape.weighted && engine() % 2 == 0 ? 8 : 4;
    CAPTURE(round);
    const auto check_fits = [&](const auto& plan) {
      CHECK((plan.cells * shape.cell_bytes) + plan.table_room <= device.shared_bytes);
      CHECK(plan.tiles.rows * plan.tiles.cols < size_t{1} << 32);
      CHECK(plan.threads % 32 == 0);
      CHECK((plan.threads >= 32 && plan.threads <= 1024));
    };
    const auto shared = kerf::detail::plan_shared(shape, device);
    check_fits(shared);
    CHECK(size_t{shared.slices} * shared.slice_bins >= shape.bins);
    if (choose_strategy(shape, device) == histogram_strategy::batches) {
      check_fits(kerf::detail::plan_batches(shape, 4, device));
    }
  }
}

TEST_CASE("a block's first fetch is whole vectors inside the samples") {
  auto engine = test::random_engine(2);
  alignas(16) static const short first_samples[8] = {};
  int fetches = 0;
  for (int round = 0; round < test::rounds(2000); ++round) {
    histogram_shape shape = rows_of_ints(round % 2 == 0 ? 1 : up_to_bits(engine, 12), up_to_bits(engine, 20), 256);
    shape.by_rows = engine() % 2 == 0;
    shape.sample_bytes = sizeof(short);
    const size_t step = engine() % 3;  // with 0, a row repeats one sample
    const kerf::detail::plane<const short> samples = {first_samples + (engine() % 8), shape.rows, shape.cols,
                                                      (shape.cols * step) + (engine() % 9), step};
    const auto fetch = kerf::detail::plan_first_fetch(samples, kerf::detail::plan_shared(shape, h100));
    if (fetch.bytes == 0) continue;
    ++fetches;
    const auto start = reinterpret_cast<size_t>(fetch.start);
    const auto first = reinterpret_cast<size_t>(samples.data);
    CAPTURE(round);
    CHECK((start | fetch.bytes) % 16 == 0);
    CHECK(start >= first);
    CHECK(start + fetch.last + fetch.bytes <= first + samples.extent_bytes());
  }
  CHECK(fetches > 0);
}
