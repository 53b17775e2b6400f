#include <kerf/block/block_window.cuh>
#include <kerf/device/launch.cuh>

#include "support/support.cuh"

namespace {

using cuda::std::span;

enum class fault : unsigned char {
  none,
  few_cells,
  short_output,
  in_place,
  input_in_cells,
  output_in_cells,
  own_array
};

constexpr size_t cell_count = kerf::window_cells<int>(2);

__global__ void misuse(fault which, long long radius, span<int> values) {
  const span<int> cells = kerf::array<int>(cell_count).carve();
  kerf::block_window window(which == fault::few_cells ? cells.subspan(1) : cells, radius);
  int own[4] = {};
  span<int> in = values.first(4);
  span<int> out = values.subspan(4);
  if (which == fault::short_output) out = out.first(3);
  if (which == fault::in_place) out = values.subspan(3);
  if (which == fault::input_in_cells) in = cells.last(4);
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

__global__ void sum_bytes(int radius, span<const unsigned char> in, span<unsigned short> out) {
  kerf::block_window(kerf::array<int>(kerf::window_cells<int>(radius)).carve(), radius).reduce_range(in, out);
}

__global__ void sum_to_signed(int radius, span<const unsigned char> in, span<short> out) {
  __shared__ unsigned short cells[kerf::window_cells<unsigned short>(64)];
  kerf::block_window(cells, radius).reduce_range(in, out);
}

}  // namespace

TEST_CASE("a window that fits in its cells and not in its output traps") {
  const test::device_vector<unsigned char> in{std::vector<unsigned char>(300, 255)};
  test::device_vector<short> out(in.size());
  test::expect_trap([&] { return kerf::launch(sum_to_signed, 1, 64, kerf::layout(), nullptr, 64, in, out); },
                    "a window of 129 items could wrap in 16 bits");
}

TEST_CASE("a window of more bytes than 16 bits can sum traps") {
  const test::device_vector<unsigned char> in{std::vector<unsigned char>(300, 255)};
  test::device_vector<unsigned short> out(in.size());
  const auto launch = [&](int radius) {
    return kerf::launch(sum_bytes, 1, 64, kerf::array<int>(kerf::window_cells<int>(radius)), nullptr, radius, in.span(),
                        out.span());
  };
  test::run(launch(128));
  CHECK(out.to_host()[150] == 65'535);
  test::expect_trap([&] { return launch(129); }, "a window of 259 items could wrap in 16 bits");
}

TEST_CASE("a negative radius traps") { expect_trap(fault::none, -1, "radius is -1, and must be from 0 to 65536"); }

TEST_CASE("a radius past the limit traps, even if its low bits are small") {
  expect_trap(fault::none, (1LL << 32) + 2, "radius is 4294967298");
}

TEST_CASE("one cell too few traps") { expect_trap(fault::few_cells, 2, "cells, and was given"); }

TEST_CASE("an output shorter than the input traps") {
  expect_trap(fault::short_output, 2, "the windows of 4 items were given an output of 3");
}

TEST_CASE("an output that overlaps the input traps") { expect_trap(fault::in_place, 2, "output overlaps its input"); }

TEST_CASE("an input that overlaps the cells traps") { expect_trap(fault::input_in_cells, 2, "overlaps its cells"); }

TEST_CASE("an output that overlaps the cells traps") { expect_trap(fault::output_in_cells, 2, "overlaps its cells"); }

#ifdef KERF_CHECKS
TEST_CASE("a thread's own array traps") { expect_trap(fault::own_array, 2, "a thread's own array"); }
#endif
