#include <kerf/block/block_window.cuh>
#include <kerf/device/launch.cuh>

#include "support/support.cuh"

namespace {

using cuda::std::span;

enum class fault : unsigned char { none, few_cells, short_output, in_place, output_in_cells, own_array };

constexpr size_t cell_count = kerf::window_cells<int>(2);

__global__ void misuse(fault which, long long radius, span<int> values) {
  const span<int> cells = kerf::array<int>(cell_count).carve();
  kerf::block_window window(which == fault::few_cells ? cells.subspan(1) : cells, radius);
  int own[4] = {};
  span<int> in = values.first(4);
  span<int> out = values.subspan(4);
  if (which == fault::short_output) out = out.first(3);
  if (which == fault::in_place) out = values.subspan(3);
  if (which == fault::output_in_cells) out = cells.last(4);
  if (which == fault::own_array) in = own;
  window.reduce_range(in, out);
}

void expect_trap(fault which, long long radius, const char* message) {
  test::device_vector<int> values(8);
  const auto launch = [&](fault with, long long reach) {
    return kerf::launch(misuse, 1, 64, kerf::array<int>(cell_count), nullptr, with, reach, values);
  };
  test::run(launch(fault::none, 2));
  test::expect_trap([&] { return launch(which, radius); }, message);
}

}  // namespace

TEST_CASE("a negative radius traps") { expect_trap(fault::none, -1, "radius is -1, and must be from 0 to 65536"); }

TEST_CASE("a radius past the limit traps, even if its low bits are small") {
  expect_trap(fault::none, (1LL << 32) + 2, "radius is 4294967298");
}

TEST_CASE("one cell too few traps") { expect_trap(fault::few_cells, 2, "cells, and was given"); }

TEST_CASE("an output shorter than the input traps") {
  expect_trap(fault::short_output, 2, "the windows of 4 items were given an output of 3");
}

TEST_CASE("an output that overlaps the input traps") { expect_trap(fault::in_place, 2, "output overlaps its input"); }

TEST_CASE("an output that overlaps the cells traps") { expect_trap(fault::output_in_cells, 2, "overlaps its cells"); }

#ifdef KERF_CHECKS
TEST_CASE("a thread's own array traps") { expect_trap(fault::own_array, 2, "a thread's own array"); }
#endif
