// The planners of the device-wide histogram, at sizes that are too large to run in a test.
#include <kerf/histogram/device_plan.cuh>

#include "support/support.cuh"

namespace {

using kerf::detail::choose_strategy;
using kerf::detail::device_limits;
using kerf::detail::histogram_shape;
using kerf::detail::histogram_strategy;

constexpr device_limits h100 = {132, 227 << 10};
constexpr device_limits t4 = {40, 64 << 10};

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
    return choose_strategy(shape, device) == histogram_strategy::partitioned;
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

TEST_CASE("short rows and columns go in batches, and interleaved channels are read once") {
  CHECK(choose_strategy(rows_of_ints(1000, 4096, 256), h100) == histogram_strategy::batched);
  histogram_shape shape = rows_of_ints(3, 1 << 20, 256);
  CHECK(choose_strategy(shape, h100) == histogram_strategy::shared);
  shape.column_major = true;
  CHECK(choose_strategy(shape, h100) == histogram_strategy::batched);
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
    if (choose_strategy(shape, device) == histogram_strategy::batched) {
      check_fits(kerf::detail::plan_batches(shape, 4, device));
    }
  }
}
