#include <kerf/device/launch.cuh>
#include <kerf/memory/layout.cuh>
#include <kerf/memory/remote.cuh>

#include "support/support.cuh"

namespace {

__host__ __device__ auto plan(int n) { return kerf::layout(kerf::array<float2>(n), kerf::array<float4>(n)); }

__global__ void carve_for(int n) { static_cast<void>(plan(n).carve()); }

enum class fault : unsigned char {
  small_buffer,
  misaligned_buffer,
  misaligned_view,
  ragged_view,
  no_part,
  no_row,
  row_past_end,
  strided_row,
  no_such_block,
  remote_global
};

__global__ void misuse(fault which, cuda::std::span<cuda::std::byte> bytes) {
  const auto pixels = kerf::image(bytes.data(), 2, 4);
  const cuda::std::mdspan<cuda::std::byte, cuda::std::extents<int, 2, 4>, cuda::std::layout_left> by_columns(
      bytes.data());
  if (which == fault::small_buffer) static_cast<void>(plan(1).carve(bytes.first(31)));
  if (which == fault::misaligned_buffer) static_cast<void>(plan(1).carve(bytes.subspan(8)));
  if (which == fault::misaligned_view) static_cast<void>(kerf::view_as<float4>(bytes.subspan(8, 16)));
  if (which == fault::ragged_view) static_cast<void>(kerf::view_as<int>(bytes.first(10)));
  if (which == fault::no_part) static_cast<void>(plan(1).offset(2));
  if (which == fault::no_row) static_cast<void>(kerf::row(pixels, -1));
  if (which == fault::row_past_end) static_cast<void>(kerf::row(pixels, 2));
  if (which == fault::strided_row) static_cast<void>(kerf::row(by_columns, 0));
  if (which == fault::no_such_block) static_cast<void>(kerf::remote(kerf::layout().carve(), 1));
  if (which == fault::remote_global) static_cast<void>(kerf::remote(bytes, 0));
}

__device__ void use_own_scratch() { kerf::object<int[64]>().carve()[threadIdx.x] = 0; }

__global__ void carve_in_helper() {
  kerf::array<int>(256).carve()[threadIdx.x] = 1;
  use_own_scratch();
}

void expect_trap(fault which, const char* message) {
  test::device_vector<cuda::std::byte> bytes(64);
  test::expect_trap([&] { return kerf::launch(misuse, 1, 64, kerf::layout(), nullptr, which, bytes); }, message);
}

}  // namespace

TEST_CASE("a plan for 21 traps in a kernel launched with the bytes for 20") {
  test::expect_trap([] { return kerf::launch(carve_for, 4, 128, plan(20), nullptr, 21); },
                    "carve needs 512 bytes of dynamic shared memory, and the kernel was launched with 480");
}

TEST_CASE("a launch that is one byte short traps") {
  test::expect_trap([] { return kerf::launch(carve_for, 1, 1, kerf::array<char>(511), nullptr, 21); },
                    "launched with 511");
}

TEST_CASE("a negative count traps") {
  test::expect_trap([] { return kerf::launch(carve_for, 1, 32, plan(20), nullptr, -1); }, "a negative count");
}

TEST_CASE("too small a buffer traps") { expect_trap(fault::small_buffer, "needs 32 bytes, and the buffer holds 31"); }
TEST_CASE("a misaligned buffer traps") { expect_trap(fault::misaligned_buffer, "aligned to 16 bytes"); }
TEST_CASE("a misaligned view traps") { expect_trap(fault::misaligned_view, "a type that is aligned to 16"); }
TEST_CASE("a view of part of an element traps") {
  expect_trap(fault::ragged_view, "10 bytes, which is no whole number of 4-byte");
}
TEST_CASE("the offset of a part past the last traps") {
  expect_trap(fault::no_part, "offset(2) was asked of a layout of 2 parts");
}
TEST_CASE("a row outside the image traps") { expect_trap(fault::no_row, "row -1 is outside an image of 2 rows"); }
TEST_CASE("the row just past the last traps") {
  expect_trap(fault::row_past_end, "row 2 is outside an image of 2 rows");
}
TEST_CASE("a row whose elements are apart traps") { expect_trap(fault::strided_row, "this one is 2"); }
TEST_CASE("a view in a block that the cluster lacks traps") {
  expect_trap(fault::no_such_block, "block 1 of a cluster of 1");
}
TEST_CASE("a remote view of global memory traps") { expect_trap(fault::remote_global, "this block's shared memory"); }

TEST_CASE("a lone object traps in a kernel that was launched with a larger layout") {
  test::expect_trap([] { return kerf::launch(carve_in_helper, 1, 64, kerf::array<int>(256), nullptr); },
                    "a lone object of 256 bytes is not the layout of a kernel that was launched with 1024");
}
