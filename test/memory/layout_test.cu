#include <algorithm>
#include <climits>
#include <kerf/core/thread.cuh>
#include <kerf/device/launch.cuh>
#include <kerf/memory/layout.cuh>

#include "support/support.cuh"

namespace {

using cuda::std::byte;
using cuda::std::span;

struct alignas(64) wide {
  float value;
};

constexpr auto mixed =
    kerf::layout(kerf::array<char>(3), kerf::array<double>(2), kerf::array<short>(1), kerf::array<float4>(1));
static_assert(mixed.bytes() == 48 && mixed.offset(3) == 32, "a layout is a constant expression");
static_assert(std::is_trivially_copyable_v<decltype(mixed)>);

__host__ __device__ auto f5_plan(int n) {
  return kerf::layout(kerf::array<float2>(n), kerf::overlay(kerf::array<int>(768), kerf::array<float4>(n)));
}

/// Uses the second region as ints and then as float4s, and checks at the end that the first is as it was left.
__global__ void f5_kernel(int n, float* out) {
  auto [pairs, second] = f5_plan(n).carve();
  auto [ints, quads] = second;
  const unsigned i = threadIdx.x;
  if (i < pairs.size()) pairs[i] = {static_cast<float>(i), 1};
  for (unsigned cell = i; cell < ints.size(); cell += blockDim.x) ints[cell] = static_cast<int>(cell);
  __syncthreads();
  const auto from_ints = static_cast<float>(ints[767 - i]);
  __syncthreads();
  if (i < quads.size()) quads[i] = {from_ints, 0, 0, 2};
  __syncthreads();
  if (i < quads.size()) out[i] = quads[i].x + quads[i].w + pairs[i].x + pairs[i].y;
}

template <class T>
__global__ void alignment_after_a_byte(bool* aligned) {
  auto [tag, values] = kerf::layout(kerf::array<char>(1), kerf::array<T>(2)).carve();
  tag[0] = 1;
  values[1] = T{};
  *aligned = kerf::is_aligned<T>(values.data()) && __isShared(values.data()) != 0;
}

template <class T>
bool is_carved_aligned() {
  test::device_vector<bool> aligned(1);
  test::run(kerf::launch(alignment_after_a_byte<T>, 1, 1, kerf::layout(kerf::array<char>(1), kerf::array<T>(2)),
                         nullptr, aligned.data()));
  bool result = false;
  REQUIRE(cudaMemcpy(&result, aligned.data(), 1, cudaMemcpyDeviceToHost) == cudaSuccess);
  return result;
}

struct sizes {
  int counts[5];
  int rows;
  int cols;
  int pitch;
};

constexpr auto nested_plan(const sizes& s) {
  return kerf::layout(
      kerf::array<char>(s.counts[0]), kerf::layout(kerf::array<short>(s.counts[1]), kerf::array<int, 128>(s.counts[2])),
      kerf::object<char>(), kerf::overlay(kerf::array<char>(s.counts[3]), kerf::array<double>(s.counts[4])),
      kerf::matrix<short>(s.rows, s.cols, s.pitch));
}

struct region {
  long long offset;
  long long bytes;
};

/// Takes its layout as an argument. Writes the last byte of each region, and reports where each lies.
__global__ void report_regions(decltype(nested_plan({})) plan, region* out) {
  auto [chars, inner, flag, either, grid] = plan.carve();
  auto [shorts, ints] = inner;
  auto [more_chars, doubles] = either;
  const auto report = [&, start = chars.data()](auto view) {
    char* first = reinterpret_cast<char*>(view.data());
    if (!view.empty()) first[view.size_bytes() - 1] = 1;
    *out++ = {first - start, static_cast<long long>(view.size_bytes())};
  };
  report(chars);
  report(shorts);
  report(ints);
  report(span<char>(&flag, 1));
  report(more_chars);
  report(doubles);
  report(kerf::row(grid, grid.extent(0) - 1));
  *out = {static_cast<long long>(reinterpret_cast<uintptr_t>(ints.data()) % 128), 0};
}

__global__ void carve_static_and_global(span<byte> global, int* out) {
  alignas(16) __shared__ byte buffer[40];
  const auto plan = kerf::layout(kerf::array<char>(5), kerf::array<int>(8));
  auto [shared_tag, shared_ints] = plan.carve(buffer);
  auto [global_tag, global_ints] = plan.carve(global);
  shared_ints[7] = 3;
  global_ints[7] = 4;
  *out = kerf::view_as<int>(buffer)[9] + kerf::view_as<const int>(global)[9];
}

long long round_up(long long x, long long step) { return (x + step - 1) / step * step; }

}  // namespace

TEST_CASE("parts follow each other at their own alignments, with no padding at the end") {
  const std::vector<size_t> offsets = {mixed.offset(0), mixed.offset(1), mixed.offset(2), mixed.offset(3)};
  CHECK(test::first_difference(offsets, {0, 8, 24, 32}) == "");
  CHECK(mixed.alignment() == 16);
  CHECK(kerf::layout(kerf::array<double>(1), kerf::array<char>(1)).bytes() == 9);
  CHECK(kerf::layout().bytes() == 0);
}

TEST_CASE("only the outermost layout adds room to align its start") {
  const auto inner = kerf::layout(kerf::object<wide>());
  CHECK(inner.bytes() == 64 + 48);
  CHECK(kerf::layout(kerf::array<char>(1), inner).bytes() == 128 + 48);
}

TEST_CASE("F5: a region after float2[n] serves as int[768] and as float4[n]") {
  CHECK(f5_plan(20).offset(1) == 160);
  CHECK(f5_plan(21).offset(1) == 176);
  for (const int n : {20, 21}) {
    test::device_vector<float> out(static_cast<size_t>(n));
    test::run(kerf::launch(f5_kernel, 1, 128, f5_plan(n), nullptr, n, out.data()));
    CHECK(test::first_difference(out.to_host(), std::vector<float>(out.size(), 770)) == "");
  }
}

TEST_CASE("one kernel template carves float, double and an over-aligned type") {
  CHECK(is_carved_aligned<float>());
  CHECK(is_carved_aligned<double>());
  CHECK(is_carved_aligned<wide>());
}

TEST_CASE("random nested layouts put each region where a hand calculation does") {
  auto engine = test::random_engine(13);
  for (int round = 0; round < test::rounds(200); ++round) {
    sizes s{};
    for (int& count : s.counts) count = std::max(0, test::uniform(engine, -40, 200));
    s.rows = test::uniform(engine, 1, 9);
    s.cols = test::uniform(engine, 0, 9);
    s.pitch = s.cols == 0 ? 1 : s.cols + test::uniform(engine, 0, 3);

    const long long shorts = round_up(s.counts[0], 128);
    const long long ints = shorts + round_up(2LL * s.counts[1], 128);
    const long long flag = ints + (4LL * s.counts[2]);
    const long long either = round_up(flag + 1, 8);
    const long long grid = round_up(either + std::max<long long>(s.counts[3], 8LL * s.counts[4]), 2);
    const std::vector<region> expected = {{0, s.counts[0]},
                                          {shorts, 2LL * s.counts[1]},
                                          {ints, 4LL * s.counts[2]},
                                          {flag, 1},
                                          {either, s.counts[3]},
                                          {either, 8LL * s.counts[4]},
                                          {grid + (2LL * (s.rows - 1) * s.pitch), 2LL * s.cols},
                                          {0, 0}};
    const auto plan = nested_plan(s);
    CHECK(plan.bytes() == static_cast<size_t>(grid + (2LL * s.rows * s.pitch) + 112));
    test::device_vector<region> regions(expected.size());
    test::run(kerf::launch(report_regions, 1, 1, plan, nullptr, plan, regions.data()));
    CHECK(test::first_difference(regions.to_host(), expected) == "");
  }
}

TEST_CASE("a negative count or 2 GiB is invalid, whatever the count's type and wherever it is nested") {
  CHECK(kerf::array<char>(INT_MAX).valid());
  CHECK(kerf::array<char>(0).valid());
  CHECK_FALSE(kerf::array<char>(-1).valid());
  CHECK_FALSE(kerf::array<char>(static_cast<signed char>(-1)).valid());
  CHECK_FALSE(kerf::array<char>(LLONG_MIN).valid());
  CHECK_FALSE(kerf::array<char>(1ULL << 32).valid());
  CHECK_FALSE(kerf::array<int>(1 << 29).valid());
  CHECK_FALSE(kerf::array<int>(1ULL << 62).valid());
  CHECK_FALSE(kerf::layout(kerf::array<char>(INT_MAX), kerf::array<char>(1)).valid());
  CHECK_FALSE(kerf::layout(kerf::array<int>(8), kerf::overlay(kerf::array<int>(-1), kerf::object<int>())).valid());
  CHECK_FALSE(kerf::matrix<char>(-1, 0).valid());
  CHECK_FALSE(kerf::matrix<char>(0, -1).valid());
  CHECK_FALSE(kerf::matrix<char>(2, 5, 4).valid());
  CHECK_FALSE(kerf::matrix<char>(1 << 16, 1 << 16).valid());
}

TEST_CASE("a layout carves a host buffer") {
  alignas(16) byte buffer[32] = {};
  auto [flag, grid] = kerf::layout(kerf::object<char>(), kerf::matrix<int>(2, 2, 3)).carve(buffer);
  static_assert(std::is_same_v<decltype(flag), char&>);
  static_assert(std::is_same_v<decltype(grid), decltype(kerf::image(std::declval<int*>(), 1, 1))>);
  grid(1, 1) = 42;
  CHECK(kerf::view_as<int>(buffer)[5] == 42);
}

TEST_CASE("a layout carves static shared memory and global memory") {
  test::device_vector<byte> global(40);
  test::device_vector<int> out(1);
  test::run(kerf::launch(carve_static_and_global, 1, 1, kerf::layout(), nullptr, global, out.data()));
  CHECK(out.to_host()[0] == 7);
}

TEST_CASE("F4: the address 0xb09630d40 is aligned for float") {
  const auto* address = reinterpret_cast<const char*>(0xb09630d40);  // NOLINT(performance-no-int-to-ptr)
  CHECK(kerf::is_aligned<float>(address));
  CHECK_FALSE(kerf::is_aligned<float>(address + 2));
}
